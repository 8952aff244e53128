/* Test data that others publish. It is not part of the project: see vector_file(). */
#include <unistd.h>

#include "common/base/file.h"
#include "common/keys/jwks.h"
#include "common/kube/review.h"
#include "tests/unit/unit.h"

static const char *vector_file(struct job *job, const char *name)
{
    const char *top = getenv("top_srcdir"), *directory = getenv("PAM_K8S_OIDC_VECTORS");

    if (!directory || !*directory)
        directory = job_format(job, "%s/../shared/vectors", top ? top : ".");
    if (access(directory, F_OK) != 0) {
        print_message("skipped: no outside test data in %s; PAM_K8S_OIDC_VECTORS names its directory\n", directory);
        skip();
    }
    job->client = true;

    const char *text = file_read_text(job, job_format(job, "%s/%s", directory, name));
    MUST(text);
    return text;
}

static const json_t *vector(struct job *job, const char *name)
{
    const char *wrapped = job_format(job, "{\"content\":%s}", vector_file(job, name));
    const json_t *document = json_read_object(job, bytes_of(wrapped), REASON_CONFIG, name);

    MUST(document);
    return json_object_get(document, "content");
}

/* Flips a bit of every fifth byte, and of the last. */
static void refuses_changes(struct job *job, const json_t *set, const struct jws *jws, struct bytes part)
{
    char *bytes = (char *)part.data;

    for (size_t at = (part.size - 1) % 5; at < part.size; at += 5) {
        const char original = bytes[at];

        bytes[at] = (char)(original ^ (1 << random_below(8)));
        ENDS(jwks_verify(job, set, jws), REASON_SIGNATURE, "no key of the issuer made");
        bytes[at] = original;
    }
}

TEST(vectors_rfc_7520_and_8037_signatures_verify_until_changed)
{
    const json_t *examples = vector(job, "jws-signatures.json");
    struct list algorithms = {0};

    for (size_t i = 0; i < json_array_size(examples); i++) {
        const json_t *example = json_array_get(examples, i);
        const json_t *set = json_keep(job, json_pack("{s:[O]}", "keys", json_object_get(example, "key")));
        struct jws jws;

        MUST(jws_parse(job, json_text(example, "compact"), &jws) && jwks_verify(job, set, &jws));
        refuses_changes(job, set, &jws, jws.signed_part);
        refuses_changes(job, set, &jws, jws.signature);
        list_add(job, &algorithms, jws.algorithm);
    }
    assert_list(&algorithms, "RS256|PS384|ES512|EdDSA");
}

TEST(vectors_every_key_of_google_is_usable)
{
    const json_t *set = vector(job, "google-jwks.json");

    MUST(json_equal(jwks_usable(job, set, REASON_CONFIG, "it"), set));
}

TEST(vectors_the_placeholder_token_review_logs_no_one_in)
{
    const json_t *review = vector(job, "tokenreview-v1.json");
    struct list groups = {0};

    ENDS(review_vouches(job, review, "usernameValue", STRINGS("audiencesValue"), &groups), REASON_REJECTED_BY_CLUSTER,
         "errorValue");

    /* The other fields are where the product looks for them. */
    json_object_del(json_object_get(review, "status"), "error");
    MUST(review_vouches(job, review, "usernameValue", STRINGS("audiencesValue"), &groups));
    assert_list(&groups, "groupsValue");
}
