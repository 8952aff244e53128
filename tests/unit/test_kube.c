#include "host/cluster/cluster.h"
#include "tests/unit/unit.h"

#define SERVER "server: 'https://kube'"
#define PEM "-----BEGIN CERTIFICATE-----\nAAAA"
#define EXEC(more) "exec: {apiVersion: client.authentication.k8s.io/v1, " more "}"

static const char *kubeconfig(const char *cluster, const char *user)
{
    return write_file("kubeconfig",
                      xformat("current-context: c\ncontexts: [{name: c, context: {cluster: k, user: u}}]\n"
                              "clusters: [{name: k, cluster: {%s}}, {name: unused, cluster: broken}]\n"
                              "users: [{name: u, user: {%s}}]\n",
                              cluster, user));
}

static bool open_access(struct error *error, const char *cluster, const char *user, struct access *out)
{
    struct kube_context context;

    return kubeconfig_load(error, file_open_safe, STRINGS(kubeconfig(cluster, user)), NULL, &context) &&
           access_for_context(error, &context, out);
}

TEST(kubeconfig_list_is_merged_as_kubectl_does)
{
    const struct list *paths =
        STRINGS(scratch("absent"), write_file("empty", ""),
                write_file("first", "current-context: ''\nusers: [{name: u, user: {token: first}}]"),
                kubeconfig(SERVER, "token: second"));
    struct kube_context context;

    MUST(kubeconfig_load(error, file_open_safe, paths, NULL, &context));
    assert_string_equal(context.name, "c");
    assert_string_equal(context.user->token, "first");
    ENDS(kubeconfig_load(error, file_open_safe, paths, "d", &context), REASON_CONFIG,
         "there is no context \"d\"; it has: c");
    ENDS(kubeconfig_load(error, file_open_safe, STRINGS(paths->at[0], paths->at[1]), NULL, &context), REASON_CONFIG,
         "none of these");
    ENDS(kubeconfig_load(error, file_open_safe, STRINGS(paths->at[0]), NULL, &context), REASON_CONFIG, "No such file");
}

TEST(kubeconfig_refusals_name_what_is_missing)
{
    static const char *const rows[][2] = {
        {"[]", "this is not a kubeconfig"},
        {"kind: Config", "there is no current-context"},
        {"current-context: c\ncontexts: {}", ":2: contexts must be a list"},
        {"current-context: c\ncontexts: null", "there is no context \"c\""},
        {"current-context: c\ncontexts: [{name: c}]", "needs the key \"context\""},
        {"current-context: c\ncontexts: [{name: c, context: {}}]", "names no cluster"},
        {"current-context: c\ncontexts:\n- {name: c, context: {}}\n- {name: c, context: {}}",
         ":4: the context \"c\" is defined twice"},
    };
    struct kube_context context;

    for (size_t i = 0; i < COUNT(rows); i++)
        ENDS(kubeconfig_select(error, STRINGS(yaml(error, rows[i][0])), NULL, &context), REASON_CONFIG, rows[i][1]);
}

TEST(access_prefers_inline_data_and_the_token_file)
{
    struct access access;

    write_file("ca", PEM "\n");
    write_file("key", "KEY\n");
    write_file("token", "from-file\n");
    MUST(open_access(
        error, SERVER ", certificate-authority: ca, tls-server-name: n, proxy-url: 'socks5://p', extensions: [{}]",
        "token: inline, tokenFile: token, as: '', username: null, " EXEC("command: p"), &access));
    assert_string_equal(access.server, "https://kube");
    assert_string_equal(access.connection.ca, PEM);
    assert_string_equal(access.connection.server_name, "n");
    assert_string_equal(access.connection.proxy, "socks5://p");
    assert_string_equal(access.connection.authorization, "Bearer from-file");
    assert_list(&access.secret_files, scratch("token"));
    assert_null(access.exec);

    MUST(open_access(error, SERVER ", certificate-authority: absent, certificate-authority-data: Q0EK",
                     "client-certificate: absent, client-certificate-data: Q0VSVA==, client-key: key", &access));
    assert_string_equal(access.connection.ca, "CA");
    assert_string_equal(access.connection.certificate, "CERT");
    assert_string_equal(access.connection.key, "KEY");
    assert_null(access.connection.authorization);
}

TEST(access_refusals_never_quote_a_credential)
{
    static const char *const rows[][3] = {
        {"", "token: secret", "server is not an https URL"},
        {"server: 'http://kube'", "token: secret", "server is not an https URL"},
        {"server: 'https://secret@kube'", "token: secret", "server is not an https URL"},
        {SERVER ", insecure-skip-tls-verify: true", "token: secret", ":3: insecure-skip-tls-verify"},
        {SERVER ", proxy-url: 'secret@proxy'", "token: secret", "not a proxy URL"},
        {SERVER ", certificate-authority: kubeconfig", "token: secret", "holds no PEM certificate"},
        {SERVER, "", ":4: this user has no credential"},
        {SERVER, "token: \"secret\\r\\nHeader: x\"", "a line break"},
        {SERVER, "tokenFile: absent, token: secret", "No such file"},
        {SERVER, "client-key-data: 'secret!'", "is not base64"},
        {SERVER, "client-key-data: c2VjcmV0", "go together"},
        {SERVER, "token: secret, as: admin", "\"as\" is not supported"},
        {SERVER, "token: secret, as-groups: [g]", "\"as-groups\" is not supported"},
        {SERVER, "password: secret", "\"password\" is not supported"},
        {SERVER, "auth-provider: {name: oidc}", "\"auth-provider\" is not supported"},
        {SERVER, "exec: {apiVersion: client.authentication.k8s.io/v1alpha1, command: p}",
         "v1alpha1\" is not supported"},
        {SERVER, EXEC(""), "needs the key \"command\""},
    };
    struct access access;

    for (size_t i = 0; i < COUNT(rows); i++) {
        ENDS(open_access(error, rows[i][0], rows[i][1], &access), REASON_CONFIG, rows[i][2]);
        CHECK(!strstr(error_message(error), "secret"), error_message(error));
    }
}

static bool source_access(struct error *error, const char *keys, struct access *out)
{
    const char *text = xformat(
        "version: 1\nclusters: [{name: a, issuerUrl: 'https://a', audiences: [a], inCluster: false, %s}]", keys);
    const struct config *config = config_load(error, write_file("config", text), NULL);

    MUST(config);
    return access_for_source(error, config->sources.at[0], out);
}

TEST(access_takes_the_sources_overrides)
{
    const char *path = kubeconfig(SERVER ", certificate-authority-data: Q0EK", "token: t");
    struct access access;

    write_file("ca", PEM);
    MUST(
        source_access(error, "kubeconfig: kubeconfig, server: 'https://near', proxy: 'http://p', caFile: ca", &access));
    assert_string_equal(access.server, "https://near");
    assert_string_equal(access.connection.proxy, "http://p");
    assert_string_equal(access.connection.ca, PEM);
    MUST(source_access(error, "kubeconfig: kubeconfig, verify: JWKS, jwksUrl: 'https://keys', caFile: ca", &access));
    assert_string_equal(access.connection.ca, "CA");

    setenv("KUBECONFIG", xformat(":%s", path), 1);
    ENDS(source_access(error, "", &access), REASON_CONFIG, "needs a context");
    MUST(source_access(error, "context: c", &access));
    assert_string_equal(access.connection.authorization, "Bearer t");
    unsetenv("KUBECONFIG");
}

static struct list environment_for(struct error *error, const char *cluster, const char *user, bool interactive)
{
    struct list environment = {0};
    struct access access;

    list_add(&environment, "PATH=/bin");
    MUST(open_access(error, cluster, user, &access));
    exec_environment(access.exec, access.cluster, access.connection.ca, interactive, &environment);
    return environment;
}

TEST(exec_plugin_is_told_what_client_go_tells_it)
{
    struct list environment = environment_for(error, SERVER,
                                              EXEC("command: p, env: [{name: PATH, value: /opt}, {name: "
                                                   "PAT}, {name: KUBERNETES_EXEC_INFO, value: x}]"),
                                              true);

    assert_list(&environment, quoted("PATH=/opt|PAT=|KUBERNETES_EXEC_INFO={'kind':'ExecCredential',"
                                     "'apiVersion':'client.authentication.k8s.io/v1','spec':{'interactive':true}}"));

    environment = environment_for(error,
                                  SERVER ", certificate-authority-data: Q0EK, extensions: [{name: other, extension: 1},"
                                         "{name: client.authentication.k8s.io/exec, extension: {n: 1}}]",
                                  EXEC("command: p, provideClusterInfo: true"), false);

    const json_t *info = object(error, text_after(environment.at[1], "KUBERNETES_EXEC_INFO="));
    CHECK(json_equal(json_object_get(info, "spec"),
                     object(error, "{'interactive':false,'cluster':{'server':'https://"
                                   "kube','certificate-authority-data':'Q0EK','config':{'n':1}}}")),
          json_show(info));
}

static const char *program_for(struct error *error, const char *user)
{
    struct access access;

    MUST(open_access(error, SERVER, user, &access));
    return plugin_program(error, access.exec);
}

TEST(exec_program_is_beside_the_file_or_on_a_fixed_path)
{
    write_file("plugin", "");
    assert_string_equal(program_for(error, EXEC("command: ./plugin")), scratch("./plugin"));
    ENDS(program_for(error, EXEC("command: ./absent")), REASON_CONFIG, "No such file");
    ENDS(program_for(error, EXEC("command: plugin, installHint: ' ask for it '")), REASON_CONFIG,
         "give its path; ask for it");
}
