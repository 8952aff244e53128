/* `check`: it collects the findings of all parts, tries the files and programs of this host, and prints the result. */
#include "cli/admin/check.h"

#include <unistd.h>

#include "common/nolibs/verifier_protocol.h"
#include "common/util/file.h"
#include "common/util/safe_path.h"
#include "common/util/secret.h"
#include "common/util/text.h"
#include "common/util/yaml_schema.h"
#include "host/decision/reader.h"
#include "host/issuer/issuer.h"
#include "host/sessions/account_lock.h"

static bool online, no_host, as_json;

void check_warn(struct list *messages, const struct node *place, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    const char *text = xvformat(format, args);
    va_end(args);
    list_add(messages, xformat("%s: %s", tree_where(place), text));
}

static void warn_if_readable(const struct source *source, const char *what, const char *path, struct list *warnings)
{
    struct stat status;

    if (stat(path, &status) != 0 || !(status.st_mode & (S_IRGRP | S_IROTH)))
        return;

    const char *readers = status.st_mode & S_IROTH ? "every user" : "its group";
    list_add(warnings,
             xformat("%s: %s in %s is readable by %s; run: chmod go-r %s", source->name, what, path, readers, path));
}

static bool open_api_files(struct error *error, const struct config *config, const struct source *source,
                           struct list *warnings)
{
    struct access access;

    if (!access_for_source(error, source, &access))
        return false;
    if (access.exec && !plugin_program(error, access.exec))
        return false;
    for (size_t i = 0; i < access.secret_files.count; i++)
        if (i == 0 || !text_is(access.secret_files.at[i], access.secret_files.at[i - 1]))
            warn_if_readable(source, "the credential", access.secret_files.at[i], warnings);
    check_credential(source, &access, warnings);
    return check_renewal(error, config, source, &access, warnings);
}

/* Opens every file that a login from this source would open. */
static bool open_files(struct error *error, const struct config *config, const struct source *source,
                       struct list *warnings)
{
    const struct device_flow *flow = source->device_flow;
    struct origin origin;

    if (source->proxy && secret_is_in_url(source->proxy))
        warn_if_readable(source, "the proxy's password", source->node->file, warnings);
    if (flow && flow->client_secret_file) {
        if (!schema_read_secret_file(error, file_open_safe, flow->node, "clientSecretFile", flow->client_secret_file))
            return false;
        warn_if_readable(source, "the credential", flow->client_secret_file, warnings);
    }
    if (source_uses_api(source) && !open_api_files(error, config, source, warnings))
        return false;
    if (source_uses_review(source))
        return true;
    if (source->jwks_file && !keys_read_file(error, source))
        return false;
    return origin_open(error, config, source, &origin);
}

static bool check_directory(struct error *error, const char *key, const char *path)
{
    int fd;
    enum safety safety = safe_path_open_directory(error, path, false, &fd);

    if (safety == PATH_SAFE)
        close(fd);
    /* The first login creates a missing directory. Root may be able to open one that this user cannot. */
    if (safety == PATH_SAFE || safety == PATH_MISSING || safety == PATH_DENIED)
        return true;
    error_prefix(error, key);
    return false;
}

static void find_host_risks(struct list *warnings)
{
    unsigned sandbox = sandbox_probe();
    const char *verifier = helper_locate(VERIFIER_NAME);

    if (eaccess(verifier, X_OK) != 0)
        list_add(warnings, xformat("the verifier %s is missing, so every token is refused", verifier));
    if (eaccess(helper_path(), X_OK) != 0)
        list_add(warnings, xformat("the helper %s is missing, so no request can be made", helper_path()));
    if (sandbox == 0)
        list_add(warnings, "the token reader can neither give up root nor use seccomp here, so every token is refused; "
                           "grant CAP_SETUID and CAP_SETGID");
    if (sandbox == SANDBOX_NO_ROOT)
        list_add(
            warnings,
            "the kernel refuses seccomp, so the token reader could open files and sockets. It still runs without root");
    if (sandbox == SANDBOX_SECCOMP)
        list_add(warnings, "the token reader cannot change its user here, so it keeps uid 0. It still runs under "
                           "seccomp and without capabilities; grant CAP_SETUID and CAP_SETGID");
}

static void inspect_host(const struct config *config, struct findings *found)
{
    struct error error;

    if (!check_directory(&error, "cache.dir", config->cache->directory))
        list_add(&found->errors, error_message(&error));
    if (!check_directory(&error, "stateDir", config->state_directory))
        list_add(&found->errors, error_message(&error));
    FOR_EACH (const struct source *source, &config->sources) {
        if (open_files(&error, config, source, &found->warnings))
            list_add(&found->usable, source);
        else
            list_add(&found->errors, xformat("%s: the source \"%s\": %s", tree_where(source->node), source->name,
                                             error_message(&error)));
    }
    check_new_accounts(config, found);
    find_host_risks(&found->warnings);
}

static void inspect_deny_rules(const struct config *config, struct findings *found)
{
    struct sightings seen;
    struct error error;

    if (no_host || config->deny.count == 0) {
        check_deny(config, NULL, found);
        return;
    }
    if (!sightings_take(&error, config, &seen)) {
        list_add(&found->warnings, xformat("cannot tell what the deny rules hit: %s", error_message(&error)));
    } else if (geteuid() == 0) {
        found->hits = hits_count(&seen, config);
        lock_find_bans(config, &seen.roster);

        const struct list gaps = lock_describe_gaps(&seen.roster);
        list_extend(&found->warnings, &gaps);
    }
    check_deny(config, &seen, found);
}

static json_t *hits_as_json(const struct config *config, const struct hits *hits)
{
    json_t *array = json_array();

    for (size_t i = 0; i < config->deny.count; i++) {
        const struct node *node = ((const struct deny_rule *)config->deny.at[i])->node;
        json_t *object = json_pack("{sI sI sI}", "line", (json_int_t)node->line, "sessions",
                                   (json_int_t)hits[i].sessions, "accounts", (json_int_t)hits[i].accounts);

        json_set_text(object, "file", node->file);
        json_array_append_new(array, object);
    }
    return array;
}

static void print_hits(const struct config *config, const struct hits *hits)
{
    for (size_t i = 0; i < config->deny.count; i++)
        cli_print(stdout, "The deny rule at %s hits %s.",
                  tree_where(((const struct deny_rule *)config->deny.at[i])->node),
                  hits_in_words(hits[i].sessions, hits[i].accounts));
    putchar('\n');
}

void check_inspect(const struct config *config, struct findings *found)
{
    check_find_risks(config, &found->warnings);
    check_root(config, &found->warnings);
    inspect_deny_rules(config, found);
    check_own_accounts(config, &found->errors);
    check_use_session(config, &found->warnings);
    check_fleet(config, found);
    check_shared_names(config, &found->warnings);
    if (!no_host)
        inspect_host(config, found);
}

/* `config` is NULL if it could not be loaded. */
static void print_json(const struct config *config, const struct findings *found)
{
    json_t *before = json_object(), *after = json_object();

    json_object_set_new(before, "ok", json_boolean(found->errors.count == 0));
    json_object_set_new(before, "errors", json_from_list(&found->errors));
    json_object_set_new(before, "warnings", json_from_list(&found->warnings));
    if (!config) {
        puts(json_dumps(before, JSON_INDENT(2) | JSON_ENSURE_ASCII));
        return;
    }
    json_object_set_new(before, "files", json_from_list(&config->paths));
    json_object_set_new(after, "issuers", check_replay_as_json(config));
    if (!no_host)
        json_object_set_new(after, "services", check_services_as_json(&found->services));
    if (found->hits)
        json_object_set_new(after, "hits", hits_as_json(config, found->hits));
    access_report_print_json(config, before, after);
}

static void print_text(const struct config *config, const struct findings *found)
{
    access_report_print(config);
    if (found->hits)
        print_hits(config, found->hits);
    check_print_replay(config);
    check_print_services(&found->services);
    FOR_EACH (const char *warning, &found->warnings) {
        const struct block *mark = arena_mark();

        cli_print(stdout, "warning: %s", warning);
        arena_release(mark);
    }
    if (found->warnings.count)
        putchar('\n');
    FOR_EACH (const char *message, &found->errors)
        cli_fail(&(struct error){.reason = REASON_CONFIG, .detail = message}, EXIT_NO);
}

static void print_last_line(const struct config *config, bool ok)
{
    const size_t drop_ins = config->paths.count - 1;
    const char *files = config->node->file;

    if (drop_ins)
        files = xformat("%s and %zu drop-in%s", files, drop_ins, cli_plural(drop_ins));
    cli_print(stdout, "%s: %s", files, ok ? "ok" : "FAILED");
}

static int check(char **arguments)
{
    struct findings found = {0};
    struct error error;

    (void)arguments;
    if (online && (no_host || as_json))
        return cli_bad_usage(&check_command, "--online goes with neither --no-host nor --json");

    const struct config *config = cli_config_for(&error, no_host);
    if (!config) {
        list_add(&found.errors, error_message(&error));
        if (as_json)
            print_json(NULL, &found);
        if (error.reason == REASON_UNAVAILABLE)
            return cli_fail(&error, EXIT_CANNOT_TELL);
        return cli_fail(&error, EXIT_NO);
    }
    check_inspect(config, &found);
    if (!no_host)
        found.services = check_services(config);

    bool ok = found.errors.count == 0;
    if (as_json) {
        print_json(config, &found);
    } else {
        print_text(config, &found);
        if (online)
            ok &= cli_each_source(config, &found.usable, check_online);
        print_last_line(config, ok);
    }
    return ok ? EXIT_YES : EXIT_NO;
}

static const struct cli_option options[] = {
    {"online", NULL, "also try each source's keys, credential and RBAC", .flag = &online},
    {"no-host", NULL, "use nothing of this host: no credential, file, account or name", .flag = &no_host},
    {"json", NULL, "print one JSON object", .flag = &as_json},
    {0},
};

const struct command check_command = {
    .name = "check",
    .usage = "[--online | --no-host] [--json] [--config FILE]",
    .summary = "Validate the config, and print who can reach which account.",
    .options = options,
    .reads_config = true,
    .uses_helper = true,
    .run = check,
};
