/* The files behind accounts on first login: the NSS module's template, an owner's record, and nsswitch.conf. */
#include "host/accounts/nsswitch.h"
#include "host/accounts/owner.h"
#include "host/accounts/template.h"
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

bool fuzz_owner(struct error *error, struct bytes input)
{
    const struct owner_record *record = owner_record_decode(error, input, "the record");

    if (!record)
        return false;

    const struct bytes encoded = owner_record_encode(record);
    const struct owner_record *again = owner_record_decode(error, encoded, "the record");
    EXPECT(again && (record->sub || record->username) && record->uid != 0);
    EXPECT(text_is(again->issuer, record->issuer) && again->uid == record->uid);
    EXPECT(text_is(owner_record_encode(again).data, encoded.data));
    return true;
}

bool fuzz_nsswitch(struct error *error, struct bytes input)
{
    const struct list sources = nsswitch_parse(input.data, "passwd");

    EXPECT(sources.count > 0);
    for (size_t i = 0; i < sources.count; i++)
        EXPECT(*(const char *)sources.at[i] && !strpbrk(sources.at[i], SPACES "[#"));
    EXPECT(nsswitch_line_ends_with(input.data, NSS_SERVICE) == text_is(sources.at[sources.count - 1], NSS_SERVICE));
    return list_has(&sources, NSS_SERVICE) || FAIL(error, REASON_CONFIG, "the line lacks " NSS_SERVICE);
}
