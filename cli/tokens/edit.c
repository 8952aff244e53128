/* Turns the options of `login` into a changed client.yaml, and leaves the other lines of that file as they are. */
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/tokens/profile.h"
#include "cli/tokens/sign_in.h"
#include "common/https/https.h"
#include "common/util/text.h"
#include "common/util/yaml_tree.h"

/* Where a line starts, counted from 1; or the end of the text. */
static const char *line_start(const char *text, unsigned line)
{
    for (; line > 1 && *text; text++)
        line -= *text == '\n';
    return text;
}

static unsigned last_line(const struct node *node)
{
    unsigned line = node->line;

    while (node->first) {
        const struct node_entry *entry = node->first;

        while (entry->next)
            entry = entry->next;
        node = entry->value;
        if (line < node->line)
            line = node->line;
    }
    return line;
}

/* Puts one line in place of those from `first` up to, but without, `end`. */
static const char *splice_line(const char *text, unsigned first, unsigned end, const char *line)
{
    const char *before = text_slice(text, (size_t)(line_start(text, first) - text));
    const char *newline = strstr(text, "\r\n") ? "\r\n" : "\n";

    return xformat("%s%s%s%s", before, line, newline, line_start(text, end));
}

/* The spaces, and perhaps the dash, before the first word on a node's line. */
static const char *margin(const char *text, const struct node *node)
{
    const char *line = line_start(text, node->line);

    return text_slice(line, strspn(line, " -"));
}

static const char *add_profile(const char *text, const struct node *root, const char *name)
{
    const struct node *list = tree_get(root, "profiles"), *key = tree_place(root, "profiles");
    const char *entry = xformat("name: \"%s\"", name);

    if (list && list->first) {
        unsigned after = last_line(list) + 1;

        return splice_line(text, after, after, xformat("%s%s", margin(text, list->first->value), entry));
    }

    unsigned line = last_line(root) + 1, end = line;
    if (list) { /* an empty list: replace its line */
        line = key->line;
        end = line + 1;
    }
    text = splice_line(text, line, end, "profiles:");
    return splice_line(text, line + 1, line + 1, xformat("  - %s", entry));
}

static const char *remove_key(const char *text, const struct node *profile, const char *key)
{
    const struct node *old = tree_get(profile, key);

    if (!old)
        return text;

    const char *start = line_start(text, tree_place(profile, key)->line);
    return xformat("%s%s", text_slice(text, (size_t)(start - text)), line_start(text, last_line(old) + 1));
}

/* JSON is YAML too, and its quotes keep any text a value. */
static const char *set_key(const char *text, const struct node *profile, const char *key, const json_t *value)
{
    const struct node *old = tree_get(profile, key), *place = tree_place(profile, key);
    const char *entry = xformat("%s: %s", key, json_show(value));
    unsigned after = last_line(old ? old : profile) + 1;

    if (!old)
        return splice_line(text, after, after, xformat("%*s%s", (int)strlen(margin(text, profile)), "", entry));
    if (json_equal(tree_to_json(old), value))
        return text;
    return splice_line(text, place->line, after, xformat("%s%s", margin(text, place), entry));
}

static const struct node *parse(const char *text)
{
    return tree_parse(IGNORE_ERROR, "", bytes_of(text));
}

static const struct node *find_profile(const struct node *root, const char *name, size_t *index)
{
    const struct node *list = tree_get(root, "profiles");

    *index = 0;
    for (const struct node_entry *entry = list ? list->first : NULL; entry; entry = entry->next, ++*index)
        if (text_is(tree_text(entry->value, "name"), name))
            return entry->value;
    return NULL;
}

/* Works line by line. So it returns NULL unless the new text means the old one with exactly this change. */
static const char *change_text(const char *text, const char *name, json_t *keys)
{
    const struct node *root = parse(text);
    const char *key;
    json_t *value;
    size_t index;

    if (!root)
        return NULL;

    json_t *wanted = tree_to_json(root);
    if (!json_is_array(json_object_get(wanted, "profiles")))
        json_object_set_new(wanted, "profiles", json_array());

    json_t *list = json_object_get(wanted, "profiles");
    if (!find_profile(root, name, &index)) {
        json_array_append_new(list, json_pack("{ss}", "name", name));
        text = add_profile(text, root, name);
    }

    json_t *wanted_profile = json_array_get(list, index);
    json_object_foreach (keys, key, value) {
        const struct node *profile = find_profile(parse(text), name, &index);

        if (!profile)
            return NULL;
        if (json_is_null(value)) {
            json_object_del(wanted_profile, key);
            text = remove_key(text, profile, key);
        } else {
            json_object_set(wanted_profile, key, value);
            text = set_key(text, profile, key, value);
        }
    }
    root = parse(text);
    if (!root || !json_equal(tree_to_json(root), wanted))
        return NULL;
    return text;
}

/* Replaces the file that a symbolic link leads to, and not the link. */
static bool save(struct error *error, const char *path, const char *text)
{
    const char *real = realpath(path, xalloc(PATH_MAX));
    struct stat status = {.st_mode = 0600};

    if (!real && lstat(path, &status) == 0)
        return FAIL(error, REASON_CONFIG, "%s is a link to a file that does not exist", path);
    if (real && stat(real, &status) == 0)
        path = real;

    int directory = xdg_open_directory(error, file_beside(path, "."));
    if (directory < 0)
        return false;

    bool ok = file_replace(directory, strrchr(path, '/') + 1, status.st_mode & 0777, bytes_of(text), true);
    if (!ok)
        error_set(error, REASON_CONFIG, "cannot save %s: %s", path, strerror(errno));
    close(directory);
    return ok;
}

/* Runs before the sign-in, so that no sign-in is wasted. A missing directory is fine: save() makes it. */
static bool check_directory(struct error *error, const char *path)
{
    const char *real = realpath(path, xalloc(PATH_MAX));

    if (access(file_beside(real ? real : path, "."), W_OK) == 0 || errno == ENOENT)
        return true;
    return FAIL(error, REASON_CONFIG, "cannot save %s: %s", path, strerror(errno));
}

/* Sets these keys in the profile with this name, which is added if it is new. A null removes its key. */
static bool edit_profile(struct error *error, const char *name, json_t *keys, struct profile_edit *out)
{
    const char *path = profiles_path(error);
    struct bytes old;

    if (!path || !profiles_read(error, path, &old))
        return false;

    const char *text = old.data;
    if (!*text_trim(text))
        text = "version: 1\n";
    if (!text_ends(text, "\n"))
        text = xformat("%s\n", text);
    text = change_text(text, name, keys);
    if (!text)
        return FAIL(error, REASON_CONFIG,
                    "cannot change %s safely; edit the profile by hand, and run login without options", path);
    *out = (struct profile_edit){.path = path, .old_text = old.data};
    if (!text_is(text, old.data))
        out->text = text;
    if (out->text && !check_directory(error, path))
        return false;
    if (profiles_parse(error, path, bytes_of(text), &out->profiles))
        return true;
    error_prefix(error, "the profile was not written");
    return false;
}

bool edit_save(struct error *error, const struct profile_edit *edit)
{
    struct bytes now;

    if (!edit->text)
        return true;
    if (!profiles_read(error, edit->path, &now))
        return false;
    if (!text_is(now.data, edit->old_text))
        return FAIL(error, REASON_CONFIG, "%s was changed during the sign-in; run login again", edit->path);
    return save(error, edit->path, edit->text);
}

const char *login_options_problem(const struct login_options *options)
{
    const char *secret_file = options->client_secret_file;

    if (options->issuer_url && !options->client_id)
        return "to write a profile, give --issuer, --client-id and --host";
    if (secret_file && !options->issuer_url) /* it could go to the issuer of another profile */
        return "--client-secret-file needs --issuer and --client-id";
    if (options->issuer_url && !text_is_https(options->issuer_url))
        return "--issuer must be a plain https URL";
    if (options->issuer_url && options->name && !text_only(options->name, LOWER UPPER DIGITS "._-"))
        return "NAME may have only letters, digits, \".\", \"_\" and \"-\"";
    if (options->redirect_url && !redirect_url_parse(options->redirect_url, &(struct redirect_url){0}))
        return "--redirect-url " REDIRECT_URL_RULE;
    /* The path is not repeated: it could be the secret itself. */
    if (secret_file && !text_after(secret_file, "~/") && access(secret_file, R_OK) != 0)
        return xformat("cannot open the file that --client-secret-file names: %s", strerror(errno));
    return NULL;
}

static bool changes_profile(const struct login_options *options)
{
    return options->client_id || options->ca_file || options->client_secret_file || options->redirect_url ||
           options->hosts.count || options->scopes.count || options->as_bearer;
}

static bool has_hosts(const struct profile *profile, const struct list *hosts)
{
    struct list ours = {0}, given = {0};

    list_extend(&ours, &profile->hosts);
    list_extend(&given, hosts);
    list_sort(&ours);
    list_sort(&given);
    return text_is(list_join(&ours, " "), list_join(&given, " "));
}

static bool has_client(const struct profile *profile, const struct login_options *options)
{
    return text_is(profile->issuer_url, options->issuer_url) && text_is(profile->client_id, options->client_id);
}

/* The name of the profile with this issuer and client, or with this issuer and these hosts. Else the issuer's host. */
static const char *default_name(struct error *error, const struct list *profiles, const struct login_options *options)
{
    const char *host = text_after(options->issuer_url, "https://");

    FOR_EACH (const struct profile *profile, profiles)
        if (has_client(profile, options))
            return profile->name;
    FOR_EACH (const struct profile *profile, profiles)
        if (text_is(profile->issuer_url, options->issuer_url) && has_hosts(profile, &options->hosts))
            return profile->name;

    size_t size = strspn(host, LOWER UPPER DIGITS ".-");
    const char *name = size ? text_slice(host, size) : "default";
    const struct profile *taken = profile_named(profiles, name);
    /* With the same hosts, this corrects that profile: a second one would never be used. */
    if (!taken || (taken->issuer_url && has_hosts(taken, &options->hosts)))
        return name;
    error_set(error, REASON_CONFIG, "the profile \"%s\" has another issuer or client; give a NAME after login", name);
    return NULL;
}

/* A client that is new to the profile is bound. One that the profile has already stays as it is. */
static bool would_bind(const struct profile *old, const struct login_options *options)
{
    if (options->as_bearer)
        return false;
    if (old && has_client(old, options))
        return old->bound_client_id != NULL;
    return true;
}

static bool check_old_secret(struct error *error, const struct profile *old, const struct login_options *options)
{
    if (!old || !old->client_secret_file || options->client_secret_file)
        return true;
    if (!text_is(old->issuer_url, options->issuer_url))
        error_set(error, REASON_CONFIG, "the profile \"%s\" has a clientSecretFile for another issuer", old->name);
    else if (!old->bound_client_id && would_bind(old, options))
        error_set(error, REASON_CONFIG, "the profile \"%s\" has a clientSecretFile for its old client", old->name);
    else
        return true;
    return ADVISE(error, "give --client-secret-file, or remove that line in %s", old->node->file);
}

/* `path` may be NULL. */
static bool set_path(struct error *error, json_t *keys, const char *key, const char *path)
{
    if (path && !text_after(path, "~/")) {
        path = file_absolute(error, path);
        if (!path)
            return false;
    }
    json_set_text(keys, key, path);
    return true;
}

static json_t *keys_to_set(struct error *error, const struct login_options *options, bool binds)
{
    json_t *keys = json_object();

    if (options->hosts.count)
        json_object_set_new(keys, "hosts", json_from_list(&options->hosts));
    json_set_text(keys, "issuerUrl", options->issuer_url);
    if (binds) {
        json_set_text(keys, "boundClientId", options->client_id);
        json_object_set_new(keys, "clientId", json_null());
    } else {
        json_set_text(keys, "clientId", options->client_id);
        json_object_set_new(keys, "boundClientId", json_null());
        json_object_set_new(keys, "maxSignInAge", json_null());
    }
    if (options->scopes.count)
        json_object_set_new(keys, "scopes", json_from_list(&options->scopes));
    json_set_text(keys, "redirectUrl", options->redirect_url);
    if (!set_path(error, keys, "caFile", options->ca_file) ||
        !set_path(error, keys, "clientSecretFile", options->client_secret_file))
        return NULL;
    return keys;
}

const struct profile *login_options_apply(struct error *error, struct login_options options, struct profile_edit *edit,
                                          const struct profile **old)
{
    *edit = (struct profile_edit){0};
    if (!profiles_load(error, &edit->profiles))
        return NULL;
    if (!options.issuer_url) {
        *old = profile_by_name(error, &edit->profiles, options.name);
        if (!*old || !(*old)->issuer_url || !changes_profile(&options))
            return *old;
        options.name = (*old)->name;
        options.issuer_url = (*old)->issuer_url;
        if (!options.client_id)
            options.client_id = (*old)->client_id;
    }
    if (!options.name)
        options.name = default_name(error, &edit->profiles, &options);
    if (!options.name)
        return NULL;

    *old = profile_named(&edit->profiles, options.name);
    if (!*old && !options.hosts.count) {
        error_set(error, REASON_CONFIG, "a new profile needs --host, such as: --host '*.example.com'");
        return NULL;
    }

    json_t *keys = keys_to_set(error, &options, would_bind(*old, &options));
    if (!keys || !check_old_secret(error, *old, &options) || !edit_profile(error, options.name, keys, edit))
        return NULL;
    return profile_named(&edit->profiles, options.name);
}
