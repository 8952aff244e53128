/* Reading what a server or a plugin answered. */
#include "common/nolibs/clock.h"
#include "host/cluster/cluster.h"
#include "host/issuer/issuer.h"
#include "tests/unit/unit.h"

TEST(https_reply_is_json_with_status_200_or_201)
{
    static const struct {
        int status;
        const char *body, *words;
    } rows[] = {
        {200, "{}"},
        {201, "{}"},
        {200, "<html>", "URL: the reply is not valid JSON"},
        {204, "{}", "URL: HTTP 204"},
        {302, "", "redirect is never followed"},
        {403, "{'message':'forbidden','error':'x'}", "URL: HTTP 403: forbidden"},
        {400, "{'error':'invalid_client'}", "URL: HTTP 400: invalid_client"},
        {503, "<html>", "URL: HTTP 503"},
    };

    for (size_t i = 0; i < COUNT(rows); i++)
        ENDS(https_json(error, "URL", &(struct reply){rows[i].status, bytes_of(quoted(rows[i].body))}),
             rows[i].words ? REASON_UNAVAILABLE : REASON_OK, rows[i].words);
}

static bool vouches(struct error *error, const char *kind, const char *changes, struct list *groups)
{
    json_t *status = changed(
        error, "{'authenticated':true,'audiences':['x','b'],'user':{'username':'u','groups':['g','h']}}", changes);

    return review_vouches(error, json_pack("{s:s, s:O}", "kind", kind, "status", status), "u", STRINGS("a", "b"),
                          groups);
}

TEST(review_vouches_only_for_this_user_and_audience)
{
    static const char *const rows[][2] = {
        {"{'authenticated':'-'}", "no reason given"},
        {"{'authenticated':'true'}", "no reason given"},
        {"{'error':'pod is gone'}", "refuses the token: pod is gone"},
        {"{'audiences':'-'}", "does not confirm the token's audience"},
        {"{'audiences':['x']}", "does not confirm the token's audience"},
        {"{'audiences':['a',1]}", "does not confirm the token's audience"},
        {"{'user':{'username':'system:anonymous'}}", "got \"system:anonymous\""},
        {"{'user':'-'}", "another username"},
    };
    struct list groups = {0};

    for (size_t i = 0; i < COUNT(rows); i++)
        ENDS(vouches(error, "TokenReview", rows[i][0], &groups), REASON_REJECTED_BY_CLUSTER, rows[i][1]);
    MUST(vouches(error, "TokenReview", "{'error':''}", &groups));
    assert_list(&groups, "g|h");
    ENDS(vouches(error, "Status", "{}", &groups), REASON_UNAVAILABLE, "not a TokenReview");
    ENDS(vouches(error, "TokenReview", "{'user':{'username':'u','groups':[1]}}", &groups), REASON_UNAVAILABLE,
         "not strings");
}

TEST(review_allows_only_on_a_plain_yes)
{
    bool allowed;

    MUST(review_allows(error, object(error, "{'status':{'allowed':true}}"), &allowed) && allowed);
    MUST(review_allows(error, object(error, "{'status':{'allowed':false}}"), &allowed) && !allowed);
    MUST(review_allows(error, object(error, "{'status':{'allowed':true,'denied':true}}"), &allowed) && !allowed);
    ENDS(review_allows(error, object(error, "{'status':{'allowed':'true'}}"), &allowed), REASON_UNAVAILABLE,
         "neither yes nor no");
    ENDS(review_allows(error, object(error, "{'allowed':true}"), &allowed), REASON_UNAVAILABLE,
         "not a SubjectAccessReview");
}

static bool read_output(struct error *error, const char *changes, struct credential *out)
{
    const json_t *output =
        changed(error, "{'kind':'ExecCredential','apiVersion':'v1','status':{'token':'secret'}}", changes);

    return exec_read_output(error, &(struct kube_exec){.api_version = "v1", .command = "p"},
                            bytes_of(json_show(output)), out);
}

TEST(exec_output_is_a_credential_and_is_never_quoted)
{
    static const char *const rows[][2] = {
        {"{'kind':'secret'}", "is not an ExecCredential"},
        {"{'apiVersion':'v1beta1'}", "of apiVersion v1"},
        {"{'status':'-'}", "no token and no certificate"},
        {"{'status':{'token':''}}", "no token and no certificate"},
        {"{'status':{'token':'secret\\n'}}", "odd character"},
        {"{'status':{'token':'t','clientKeyData':'secret'}}", "only one of"},
        {"{'status':{'token':'t','expirationTimestamp':1}}", "RFC 3339"},
        {"{'status':{'token':'t','expirationTimestamp':'secret'}}", "RFC 3339"},
    };
    struct credential credential;

    for (size_t i = 0; i < COUNT(rows); i++) {
        ENDS(read_output(error, rows[i][0], &credential), REASON_UNAVAILABLE, rows[i][1]);
        CHECK(!strstr(error_message(error), "secret"), rows[i][0]);
    }
    MUST(read_output(error, "{}", &credential));
    assert_string_equal(credential.token, "secret");
    assert_int_equal(credential.expires, INT64_MAX);
    MUST(read_output(error,
                     "{'status':{'clientCertificateData':'c','clientKeyData':'k','expirationTimestamp':'1970-"
                     "01-01T00:01:00Z'}}",
                     &credential));
    assert_null(credential.token);
    assert_string_equal(credential.key, "k");
    assert_int_equal(credential.expires, 60);
}

static bool read_code(struct error *error, const char *changes, struct device_grant *out)
{
    return device_read_code(
        error, changed(error, "{'device_code':'d','user_code':'u','verification_uri':'https://a'}", changes), out);
}

TEST(device_code_is_fit_for_a_terminal)
{
    static const char *const rows[][2] = {
        {"{'device_code':'-'}", "lacks"},
        {"{'user_code':''}", "lacks"},
        {"{'verification_uri':7}", "lacks"},
        {"{'verification_uri':'http://a'}", "not a plain https URL"},
        {"{'verification_uri_complete':'https://a\\u001b[2J'}", "not a plain https URL"},
    };
    struct device_grant grant;

    for (size_t i = 0; i < COUNT(rows); i++)
        ENDS(read_code(error, rows[i][0], &grant), REASON_UNAVAILABLE, rows[i][1]);
    ENDS(read_code(error, xformat("{'verification_uri':'https://%s'}", repeat("a", 993)), &grant), REASON_UNAVAILABLE,
         "not a plain https URL");
    MUST(read_code(error, "{'user_code':'A\\u001b[2J','verification_uri_complete':'https://a?c'}", &grant));
    assert_string_equal(grant.user_code, "A\\x1b[2J");
    assert_string_equal(grant.link, "https://a?c");
    MUST(read_code(error, "{'verification_uri':'-','verification_url':'https://g'}", &grant));
    assert_string_equal(grant.link, "https://g");
}

TEST(device_interval_is_a_second_to_a_day)
{
    static const struct {
        const char *interval;
        int64_t milliseconds;
    } rows[] = {{"null", 5000}, {"0", 5000},   {"-1", 5000},       {"'soon'", 5000},
                {"1", 1000},    {"'7'", 7000}, {"1e300", 86400000}};
    struct device_grant grant;

    for (size_t i = 0; i < COUNT(rows); i++) {
        MUST(read_code(error, xformat("{'interval':%s,'expires_in':30}", rows[i].interval), &grant));
        CHECK(grant.interval_ms == rows[i].milliseconds, rows[i].interval);
        assert_true(grant.expires_ms <= clock_steady_ms() + 30000);
    }
}

TEST(device_needs_an_issuer_with_device_flow)
{
    const struct config *config =
        config_of(error, "issuers:\n- {name: a, issuerUrl: 'https://a', clientId: a, deviceFlow: {}}\n"
                         "- {name: b, issuerUrl: 'https://b', clientId: a}");

    assert_ptr_equal(device_source(error, config, "a"), config->sources.at[0]);
    ENDS(device_source(error, config, "b"), REASON_CONFIG, ":3: device=b needs an issuer");
    ENDS(device_source(error, config, "c"), REASON_CONFIG, "device=c needs an issuer");
}

static struct oauth_client client_for(struct error *error, const char *methods, const char *secret)
{
    const json_t *discovery = object(error, xformat("{'token_endpoint_auth_methods_supported':%s}", methods));

    return oauth_client((struct connection){0}, discovery, "a:b", secret);
}

TEST(device_client_starts_with_the_form_if_the_provider_offers_it)
{
    assert_null(client_for(error, "null", NULL).secret);
    assert_null(client_for(error, "null", "").secret);
    assert_int_equal(client_for(error, "['client_secret_basic','client_secret_post']", "s").method, AUTH_POST);
    assert_int_equal(client_for(error, "['client_secret_basic']", "s").method, AUTH_BASIC);
    assert_int_equal(client_for(error, "null", "s").method, AUTH_BASIC);
}
