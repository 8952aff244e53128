/* Test data that others publish. It is not part of the project, so these tests exist only if it is named. */
#include "common/util/file.h"
#include "host/cluster/cluster.h"
#include "host/issuer/issuer.h"
#include "tests/unit/unit.h"

static const char *vector_file(struct error *error, const char *name)
{
    const char *text = file_read_text(error, file_open_any, xformat("%s/%s", getenv("PAM_K8S_OIDC_VECTORS"), name));

    MUST(text);
    return text;
}

static const json_t *vector(struct error *error, const char *name)
{
    const char *wrapped = xformat("{\"content\":%s}", vector_file(error, name));
    const json_t *document = json_read_object(error, bytes_of(wrapped), REASON_CONFIG, name);

    MUST(document);
    return json_object_get(document, "content");
}

/* Flips a bit of every fifth byte, and of the last. */
static void refuses_changes(struct error *error, const json_t *set, const struct jws *jws, struct bytes part)
{
    char *bytes = (char *)part.data;

    for (size_t at = (part.size - 1) % 5; at < part.size; at += 5) {
        const char original = bytes[at];

        bytes[at] = (char)(original ^ (1 << random_below(8)));
        ENDS(jwks_verify(error, set, jws), REASON_SIGNATURE, "no key of the issuer made");
        bytes[at] = original;
    }
}

static void rfc_signatures_verify_until_changed(struct error *error)
{
    const json_t *examples = vector(error, "jws-signatures.json");
    struct list algorithms = {0};

    for (size_t i = 0; i < json_array_size(examples); i++) {
        const json_t *example = json_array_get(examples, i);
        const json_t *set = json_pack("{s:[O]}", "keys", json_object_get(example, "key"));
        struct jws jws;

        MUST(jws_parse(error, json_text(example, "compact"), &jws) && jwks_verify(error, set, &jws));
        refuses_changes(error, set, &jws, jws.signed_part);
        refuses_changes(error, set, &jws, jws.signature);
        list_add(&algorithms, jws.algorithm);
    }
    assert_list(&algorithms, "RS256|PS384|ES512|EdDSA");
}

static void every_key_of_google_is_usable(struct error *error)
{
    const json_t *set = vector(error, "google-jwks.json");

    MUST(json_equal(jwks_usable(error, set, REASON_CONFIG, "it"), set));
}

static void the_placeholder_token_review_logs_no_one_in(struct error *error)
{
    const json_t *review = vector(error, "tokenreview-v1.json");
    struct list groups = {0};

    ENDS(review_vouches(error, review, "usernameValue", STRINGS("audiencesValue"), &groups), REASON_REJECTED_BY_CLUSTER,
         "errorValue");

    /* The other fields are where the product looks for them. */
    json_object_del(json_object_get(review, "status"), "error");
    MUST(review_vouches(error, review, "usernameValue", STRINGS("audiencesValue"), &groups));
    assert_list(&groups, "groupsValue");
}

__attribute__((constructor)) static void register_if_named(void)
{
    if (!getenv("PAM_K8S_OIDC_VECTORS"))
        return;
    test_register("vectors_rfc_7520_and_8037_signatures_verify_until_changed", rfc_signatures_verify_until_changed);
    test_register("vectors_every_key_of_google_is_usable", every_key_of_google_is_usable);
    test_register("vectors_the_placeholder_token_review_logs_no_one_in", the_placeholder_token_review_logs_no_one_in);
}
