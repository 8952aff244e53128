/* The user's client.yaml: which hosts get a token, and where it comes from. */
#include "cli/tokens/profile.h"

#include <errno.h>
#include <fcntl.h>
#include <pwd.h>
#include <stddef.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/nolibs/bounds.h"
#include "common/oidc/bound.h"
#include "common/util/text.h"
#include "common/util/yaml_schema.h"

enum {
    MAX_PROFILE_NAME_BYTES = 100
};

struct client_file {
    const struct node *node;
    int version;
    struct list profiles;
};

/* $HOME, or the home in passwd. */
static const char *xdg_home(struct error *error)
{
    const char *home = getenv("HOME");

    if (home && *home == '/')
        return home;

    const struct passwd *account = getpwuid(geteuid());
    if (account && *account->pw_dir == '/')
        return xformat("%s", account->pw_dir);
    error_set(error, REASON_CONFIG, "cannot find your home directory; set HOME");
    return NULL;
}

static const char *find_directory(struct error *error, const char *variable, const char *fallback)
{
    const char *base = getenv(variable);

    if (base && *base == '/')
        return xformat("%s/pam-k8s-oidc", base);

    const char *home = xdg_home(error);
    if (!home)
        return NULL;
    return xformat("%s/%s/pam-k8s-oidc", home, fallback);
}

static const char *xdg_config_directory(struct error *error)
{
    return find_directory(error, "XDG_CONFIG_HOME", ".config");
}

const char *xdg_state_directory(struct error *error)
{
    return find_directory(error, "XDG_STATE_HOME", ".local/state");
}

int xdg_open_directory(struct error *error, const char *path)
{
    const struct list names = text_split(path, "/");
    const char *step = "";
    mode_t mask = umask(077);
    int code = 0;

    for (size_t i = 0; i < names.count && !code; i++) {
        step = xformat("%s/%s", step, (const char *)names.at[i]);
        if (access(step, F_OK) != 0 && mkdir(step, 0700) != 0 && errno != EEXIST)
            code = errno;
    }
    umask(mask);

    int fd = -1;
    if (!code) {
        fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        code = errno;
    }
    if (fd < 0)
        error_set(error, REASON_CONFIG, "cannot open the directory %s: %s", path, strerror(code));
    return fd;
}

bool redirect_url_parse(const char *text, struct redirect_url *out)
{
    static const char *const hosts[] = {"127.0.0.1", "[::1]", "localhost"};

    for (size_t i = 0; i < COUNT(hosts); i++) {
        const char *rest = text_after(text, xformat("http://%s", hosts[i]));
        unsigned long port = 0;

        if (!rest)
            continue;
        if (*rest == ':') {
            port = strtoul(rest + 1, NULL, 10);
            if (port == 0 || port > 65535)
                return false;
            rest += 1 + strspn(rest + 1, DIGITS);
        }
        *out = (struct redirect_url){.host = hosts[i], .port = (unsigned)port, .path = rest};
        return !*rest || (*rest == '/' && text_only(rest, LOWER UPPER DIGITS "/._~-"));
    }
    return false;
}

/* A path may start with "~/". Any other relative path starts at the file's directory. */
static bool read_path(struct error *error, const char *key, const struct node *value, void *out)
{
    const char **path = out;

    if (!schema_read_value(error, &(struct field){.key = key, .type = FIELD_PATH}, value, out))
        return false;
    if (!text_after(value->text, "~/"))
        return true;

    const char *home = xdg_home(error);
    if (!home)
        return false;
    *path = xformat("%s%s", home, value->text + 1);
    return true;
}

int profile_count_sources(const struct profile *profile)
{
    const char *const sources[] = {profile->token_file, profile->token_command, profile->kubeconfig,
                                   profile->issuer_url};
    int count = 0;

    for (size_t i = 0; i < COUNT(sources); i++)
        if (sources[i])
            count++;
    return count;
}

static bool check_source(struct error *error, const struct profile *profile)
{
    static const char *const belongs[][2] = {
        {"context", "kubeconfig"},    {"clientId", "issuerUrl"},         {"scopes", "issuerUrl"},
        {"caFile", "issuerUrl"},      {"clientSecretFile", "issuerUrl"}, {"proxy", "issuerUrl"},
        {"redirectUrl", "issuerUrl"}, {"boundClientId", "issuerUrl"},    {"maxSignInAge", "boundClientId"},
    };
    const struct node *node = profile->node;

    if (profile_count_sources(profile) != 1)
        return TREE_FAIL(error, node,
                         "a profile needs exactly one of tokenFile, tokenCommand, kubeconfig and issuerUrl");
    for (size_t i = 0; i < COUNT(belongs); i++)
        if (tree_get(node, belongs[i][0]) && !tree_get(node, belongs[i][1]))
            return TREE_FAIL(error, tree_place(node, belongs[i][0]), "%s works only together with %s", belongs[i][0],
                             belongs[i][1]);
    return true;
}

static bool finish_client(struct error *error, struct profile *profile)
{
    const struct node *node = profile->node;

    if (profile->issuer_url && !profile->client_id == !profile->bound_client_id)
        return TREE_FAIL(error, tree_place(node, "issuerUrl"),
                         "issuerUrl needs exactly one of boundClientId and clientId");
    if (!profile->bound_client_id)
        return true;
    profile->client_id = profile->bound_client_id;
    if (!tree_get(node, "maxSignInAge"))
        profile->max_sign_in_age = DEFAULT_MAX_SIGN_IN_AGE;
    if (profile->max_sign_in_age == 0)
        return TREE_FAIL(error, tree_place(node, "maxSignInAge"), "maxSignInAge is zero; give a longer time");
    return true;
}

static bool finish_profile(struct error *error, void *object)
{
    struct profile *profile = object;
    const struct node *node = profile->node;

    /* The name is also that of a file, and a word in the commands that we suggest. */
    if (!text_only(profile->name, LOWER UPPER DIGITS "._-") || strchr(".-", *profile->name) ||
        strlen(profile->name) > MAX_PROFILE_NAME_BYTES)
        return TREE_FAIL(error, tree_place(node, "name"),
                         "a profile's name may have up to %d letters, digits, \".\", \"_\" and \"-\"; start it with a "
                         "letter or a digit",
                         MAX_PROFILE_NAME_BYTES);
    FOR_EACH (const char *pattern, &profile->hosts)
        if (!text_only(pattern, LOWER UPPER DIGITS "*._-:%"))
            return TREE_FAIL(error, tree_place(node, "hosts"),
                             "each member of hosts must be one host name or address; the only wildcard is \"*\"");
    if (profile->redirect_url && !redirect_url_parse(profile->redirect_url, &(struct redirect_url){0}))
        return TREE_FAIL(error, tree_place(node, "redirectUrl"), "redirectUrl " REDIRECT_URL_RULE);
    return check_source(error, profile) && finish_client(error, profile);
}

#define PROFILE(member) .offset = offsetof(struct profile, member)

static const struct field profile_fields[] = {
    {"name", FIELD_TEXT, PROFILE(name), .flags = REQUIRED},
    {"hosts", FIELD_TEXTS, PROFILE(hosts), .flags = REQUIRED | OR_ONE},
    {"tokenFile", FIELD_CUSTOM, PROFILE(token_file), .read = read_path},
    {"tokenCommand", FIELD_TEXT, PROFILE(token_command)},
    {"kubeconfig", FIELD_CUSTOM, PROFILE(kubeconfig), .read = read_path},
    {"context", FIELD_TEXT, PROFILE(context)},
    {"issuerUrl", FIELD_URL, PROFILE(issuer_url)},
    {"clientId", FIELD_TEXT, PROFILE(client_id)},
    {"boundClientId", FIELD_TEXT, PROFILE(bound_client_id)},
    {"maxSignInAge", FIELD_DURATION, PROFILE(max_sign_in_age)},
    {"scopes", FIELD_TEXTS, PROFILE(scopes), .flags = OR_ONE},
    {"caFile", FIELD_CUSTOM, PROFILE(ca_file), .read = read_path},
    {"clientSecretFile", FIELD_CUSTOM, PROFILE(client_secret_file), .read = read_path},
    {"proxy", FIELD_PROXY, PROFILE(proxy)},
    {"redirectUrl", FIELD_TEXT, PROFILE(redirect_url)},
    {0},
};

static const struct schema profile_schema = {
    .what = "a profile", .size = sizeof(struct profile), .fields = profile_fields, .finish = finish_profile};

/* Case is ignored, because macOS ignores it in the names of files. */
static bool check_names_differ(struct error *error, void *object)
{
    const struct list *profiles = &((const struct client_file *)object)->profiles;
    struct map *names = map_new();

    FOR_EACH (const struct profile *profile, profiles)
        if (!map_put(names, text_lowercase(profile->name), profile))
            return TREE_FAIL(error, profile->node, "two profiles have the name \"%s\"; rename one", profile->name);
    return true;
}

static const struct field file_fields[] = {
    {"version", FIELD_CHOICE, offsetof(struct client_file, version), REQUIRED,
     .choices = (const char *const[]){"1", NULL}},
    {"profiles", FIELD_OBJECTS, offsetof(struct client_file, profiles), .schema = &profile_schema},
    {0},
};

static const struct schema file_schema = {
    .what = "client.yaml", .size = sizeof(struct client_file), .fields = file_fields, .finish = check_names_differ};

const char *profiles_path(struct error *error)
{
    const char *directory = xdg_config_directory(error);

    if (!directory)
        return NULL;
    return xformat("%s/client.yaml", directory);
}

/* The file can name a command, and says who gets a token. So it has the rule that ssh has for its own config. */
static int open_own(struct error *error, const char *path)
{
    struct stat status;
    int fd = file_open_any(error, path);

    if (fd < 0)
        return -1;
    if (fstat(fd, &status) != 0 || (status.st_uid != 0 && status.st_uid != geteuid()))
        error_set(error, REASON_CONFIG, "%s is not trusted: it belongs to another user", path);
    else if (status.st_mode & (S_IWGRP | S_IWOTH))
        error_set(error, REASON_CONFIG, "%s is not trusted: its group or others can write it; run: chmod go-w %s", path,
                  path);
    else
        return fd;
    close(fd);
    return -1;
}

bool profiles_read(struct error *error, const char *path, struct bytes *out)
{
    *out = bytes_of("");
    if (access(path, F_OK) != 0 && (errno == ENOENT || errno == ENOTDIR))
        return true;
    return file_read(error, open_own, path, MAX_YAML_BYTES, out);
}

bool profiles_parse(struct error *error, const char *path, struct bytes content, struct list *out)
{
    if (strspn(content.data, SPACES) == content.size)
        return true;

    const struct node *root = tree_parse(error, path, content);
    if (!root)
        return false;

    const struct client_file *file = schema_read(error, &file_schema, root);
    if (!file)
        return false;
    list_extend(out, &file->profiles);
    return true;
}

bool profiles_load(struct error *error, struct list *out)
{
    const char *path = profiles_path(error);
    struct bytes content;

    if (!path || !profiles_read(error, path, &content))
        return false;
    return profiles_parse(error, path, content, out);
}

const struct profile *profile_named(const struct list *profiles, const char *name)
{
    FOR_EACH (const struct profile *profile, profiles)
        if (text_is(profile->name, name))
            return profile;
    return NULL;
}

const struct profile *profile_for_host(const struct list *profiles, const char *host)
{
    FOR_EACH (const struct profile *profile, profiles)
        if (hosts_include(&profile->hosts, host))
            return profile;
    return NULL;
}

void profiles_explain_miss(struct error *error, const struct list *profiles, const char *host)
{
    struct list patterns = {0};

    FOR_EACH (const struct profile *profile, profiles)
        list_extend(&patterns, &profile->hosts);
    if (!patterns.count) {
        error_set(error, REASON_CONFIG, "%s gets no token: " NO_PROFILE_YET, host);
        return;
    }
    error_set(error, REASON_CONFIG, "no profile has \"%s\" among its hosts, so it gets no token", host);
    error_advise(error, "if it should, connect by a name that fits %s, or add its name in %s", list_show(&patterns),
                 ((const struct profile *)profiles->at[0])->node->file);
}

const char *profile_bare_warning(const struct profile *profile)
{
    bool has_one_host = profile->hosts.count == 1 && !strchr(profile->hosts.at[0], '*');

    if (profile->bound_client_id || has_one_host)
        return NULL;
    if (profile->token_command && strstr(profile->token_command, HOST_VARIABLE))
        return NULL;
    return xformat("The profile \"%s\" sends bare tokens to more than one host, so each could use them on the others.",
                   profile->name);
}

const struct profile *profile_by_name(struct error *error, const struct list *profiles, const char *name)
{
    const struct profile *named = profile_named(profiles, name);
    struct list names = {0};

    if (!name && profiles->count == 1)
        return profiles->at[0];
    if (named)
        return named;
    FOR_EACH (const struct profile *profile, profiles)
        list_add(&names, profile->name);
    if (!names.count)
        error_set(error, REASON_CONFIG, NO_PROFILE_YET);
    else if (!name)
        error_set(error, REASON_CONFIG, "there are several profiles; name one of: %s", list_join(&names, ", "));
    else /* The name is not repeated: it could be a token, given by mistake. */
        error_set(error, REASON_CONFIG, "no profile has that name; %s", schema_suggest(name, &names, "the names are"));
    return NULL;
}

const char *host_plain_name(const char *host)
{
    size_t size = strlen(host);

    if (text_ends(host, "."))
        size--;
    return text_lowercase(text_slice(host, size));
}

bool hosts_include(const struct list *patterns, const char *host)
{
    FOR_EACH (const char *written, patterns) {
        const char *pattern = text_lowercase(written);

        if (text_glob(pattern, text_lowercase(host)) || text_glob(pattern, host_plain_name(host)))
            return true;
    }
    return false;
}
