/* The files behind accounts on first login: the NSS module's template, a tie, and nsswitch.conf. */
#include "common/accounts/nsswitch.h"
#include "common/accounts/template.h"
#include "common/accounts/tie.h"
#include "tests/fuzz/fuzz.h"

bool fuzz_template(struct error *error, struct bytes input)
{
    struct account_template template, again;

    if (!provisional_decode(input, &template))
        return FAIL(error, REASON_CONFIG, "not a template");
    EXPECT(provisional_decode(template_encode(&template), &again));
    EXPECT(template.gid != 0 && !strchr(template.shell, ':') && !strchr(template.home_base, ':'));

    uid_t uid = provisional_uid(&template, template.config);
    EXPECT(uid >= LOWEST_NEW_UID && uid >= template.first_uid && uid <= template.last_uid);
    EXPECT(uid == provisional_uid(&again, template.config));

    const struct list listed = bytes_unpack(template.listed);
    for (size_t i = 0; i < listed.count; i++)
        EXPECT(provisional_name_error(listed.at[i], template.listed));
    return true;
}

bool fuzz_tie(struct error *error, struct bytes input)
{
    const struct tie *tie = tie_decode(error, input, "the tie");

    if (!tie)
        return false;

    const struct tie *again = tie_decode(error, tie_encode(tie), "the tie");
    EXPECT(again && *tie->sub && tie->uid >= LOWEST_NEW_UID);
    EXPECT(text_is(again->issuer, tie->issuer) && text_is(again->sub, tie->sub));
    EXPECT(again->uid == tie->uid && again->is_finished == tie->is_finished);
    return true;
}

bool fuzz_nsswitch(struct error *error, struct bytes input)
{
    const struct list sources = nsswitch_parse(input.data, "passwd");

    EXPECT(sources.count > 0);
    for (size_t i = 0; i < sources.count; i++)
        EXPECT(*(const char *)sources.at[i] && !strpbrk(sources.at[i], SPACES "[#"));
    return list_has(&sources, NSS_SERVICE) || FAIL(error, REASON_CONFIG, "the line lacks " NSS_SERVICE);
}
