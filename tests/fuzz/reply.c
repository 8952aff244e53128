/*
 * The input's first line names an exchange. Each further line is the server's next reply, as "STATUS BODY";
 * for "exec", the rest is the plugin's output.
 */
#include <string.h>

#include "host/cluster/cluster.h"
#include "host/issuer/issuer.h"
#include "host/replay/replay.h"
#include "tests/fuzz/fuzz.h"

#define USERNAME "system:serviceaccount:ops:admin"
#define SIGNATURE "YSBzaWduYXR1cmUgYXMgbG9uZyBhcyB0aGUgc2hvcnRlc3Qgb25lIHRoYXQgYSByZWFsIGtleSBtYWtlcy4uLg"
#define TOKEN "eyJhbGciOiJFUzI1NiJ9.cGF5bG9hZA." SIGNATURE
#define CREDENTIAL "secret-of-the-reviewer"

static const struct deadline deadline = {5000, 5000};
static const struct api cluster = {
    .access = {"https://kube.example", {.authorization = "Bearer " CREDENTIAL}, "the reviewer"}};

/* Looks past any NUL. */
static bool holds(struct bytes bytes, const char *text)
{
    return memmem(bytes.data, bytes.size, text, strlen(text));
}

/* A server that spells a secret with escapes means to leak it, and is not stopped. */
static bool leaks(struct error *error, struct bytes replies, const char *secret)
{
    return strstr(error_message(error), secret) && !holds(replies, "\\");
}

static bool token_review(struct error *error, struct bytes replies)
{
    const struct list *audiences = &config_source(fixed_config(), "prod")->audiences;
    struct api api = cluster;
    struct list groups = {0};
    const json_t *reply = review_token(error, &deadline, &api, TOKEN, audiences),
                 *status = json_object_get(reply, "status");

    if (!reply || !review_vouches(error, reply, USERNAME, audiences, &groups)) {
        EXPECT(error->reason == REASON_UNAVAILABLE || error->reason == REASON_REJECTED_BY_CLUSTER);
        EXPECT(!leaks(error, replies, CREDENTIAL) && !leaks(error, replies, SIGNATURE));
        return false;
    }
    EXPECT(api.reply.status / 100 == 2 && json_is_true(json_object_get(status, "authenticated")));
    EXPECT(text_is(json_text(json_object_get(status, "user"), "username"), USERNAME));
    EXPECT(strstr(json_show(json_object_get(status, "audiences")), "\"bastion\""));
    return true;
}

static bool access_review(struct error *error, struct bytes replies)
{
    const struct list groups = {(const void *[]){"sre", "staff"}, 2, 0};
    struct api api = cluster;
    const char *body = review_access_body(USERNAME, &groups, "admin", "ops");
    const json_t *reply = api_post(error, &deadline, &api, ACCESS_REVIEW_PATH, body, NULL);
    const json_t *status = json_object_get(reply, "status");
    bool allowed;

    if (!reply || !review_allows(error, reply, &allowed)) {
        EXPECT(error->reason == REASON_UNAVAILABLE && !leaks(error, replies, CREDENTIAL));
        return false;
    }
    EXPECT(!allowed || (api.reply.status / 100 == 2 && json_is_true(json_object_get(status, "allowed")) &&
                        !json_is_true(json_object_get(status, "denied"))));
    return allowed || FAIL(error, REASON_NO_ROLE, "not allowed");
}

static bool lease(struct error *error, struct bytes replies)
{
    const struct token token = {.jws.signed_part = bytes_of("a.b"), .expires = {true, FIXED_NOW}};
    struct api api = cluster;

    if (!lease_record(error, &deadline, &api, "used-tokens", &token, false)) {
        EXPECT(error->reason == REASON_UNAVAILABLE || (error->reason == REASON_EXPIRED && api.reply.status == 201) ||
               (error->reason == REASON_REPLAYED && api.reply.status == 409));
        EXPECT(!leaks(error, replies, CREDENTIAL));
        return false;
    }
    EXPECT(api.reply.status == 201 && (holds(replies, "\"creationTimestamp\"") || holds(replies, "\\")));
    return true;
}

static bool discovery(struct error *error, struct bytes replies)
{
    struct origin origin;

    if (!origin_open(error, fixed_config(), config_source(fixed_config(), "corp"), &origin))
        return false;

    const json_t *set = origin_fetch_keys(error, &deadline, &origin).set;
    EXPECT(set ? jwks_count(set) > 0 : error->reason == REASON_UNAVAILABLE);
    EXPECT(!set || holds(replies, "\"https://sso.example\"") || holds(replies, "\\"));
    return set;
}

static bool device_grant(struct error *error, struct bytes replies)
{
    const struct bytes first = next_piece(&(struct bytes){replies.data, replies.size}, '\n');
    struct device_grant grant;
    const char *token = NULL;

    if (device_begin(error, fixed_config(), config_source(fixed_config(), "corp"), &grant)) {
        EXPECT(text_after(grant.link, "https://") && text_is_word(grant.link) && strlen(grant.link) <= 1000);
        EXPECT(*grant.user_code && text_is(text_escape(grant.user_code, "", 80), grant.user_code));
        token = device_wait(error, &grant);
    }
    EXPECT(outside_slept_ms() <= 100 * 1000);
    EXPECT(!token || *token);
    /* The request for the first reply, the discovery document, holds no secret that could be echoed. */
    EXPECT(holds(first, FILE_SECRET) || !leaks(error, replies, FILE_SECRET));
    return token;
}

static bool exec_credential(struct error *error, struct bytes output)
{
    const struct kube_exec exec = {.api_version = "client.authentication.k8s.io/v1", .command = "plugin"};
    struct credential credential;

    if (!exec_read_output(error, &exec, output, &credential)) {
        EXPECT(error->reason == REASON_UNAVAILABLE && !strstr(error_message(error), "secret"));
        return false;
    }
    EXPECT(credential.token ? text_is_word(credential.token) : credential.key != NULL);
    EXPECT(!credential.certificate == !credential.key);
    return true;
}

bool fuzz_reply(struct error *error, struct bytes input)
{
    static const struct target exchanges[] = {
        {"review", token_review}, {"access", access_review}, {"discovery", discovery},
        {"device", device_grant}, {"exec", exec_credential}, {"lease", lease},
    };
    const char *name = next_piece(&input, '\n').data;

    outside_reset(input);
    for (size_t i = 0; input.data && i < COUNT(exchanges); i++)
        if (text_is(name, exchanges[i].name))
            return exchanges[i].function(error, input);
    return FAIL(error, REASON_UNAVAILABLE, "no such exchange");
}
