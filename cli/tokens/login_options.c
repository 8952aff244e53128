#include "cli/tokens/login_options.h"

#include <errno.h>
#include <unistd.h>

#include "common/https/https.h"
#include "common/util/text.h"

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

/* That of the profile with this issuer and client, or with this issuer and these hosts. Else the issuer's host. */
static const char *default_name(struct error *error, const struct list *profiles, const struct login_options *options)
{
    const char *host = text_after(options->issuer_url, "https://");

    for (size_t i = 0; i < profiles->count; i++) {
        const struct profile *profile = profiles->at[i];

        if (has_client(profile, options))
            return profile->name;
    }
    for (size_t i = 0; i < profiles->count; i++) {
        const struct profile *profile = profiles->at[i];

        if (text_is(profile->issuer_url, options->issuer_url) && has_hosts(profile, &options->hosts))
            return profile->name;
    }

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
    json_set_text(keys, binds ? "boundClientId" : "clientId", options->client_id);
    json_object_set_new(keys, binds ? "clientId" : "boundClientId", json_null());
    if (!binds)
        json_object_set_new(keys, "maxSignInAge", json_null());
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
