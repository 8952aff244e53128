#include "host/cluster/plugin.h"

#include <pwd.h>
#include <string.h>
#include <unistd.h>

#include "common/util/safe_path.h"
#include "common/util/text.h"
#include "host/cache/entry.h"

const char *plugin_program(struct error *error, const struct kube_exec *exec)
{
    const char *path = strchr(exec->command, '/') ? exec->command : NULL;
    const struct list directories = text_split(PLUGIN_PATH, ":");

    if (exec->interactive == INTERACTIVE_ALWAYS) {
        tree_fail(error, tree_place(exec->node, "interactiveMode"),
                  "this exec plugin needs a terminal, which a login cannot give it; use another credential");
        return NULL;
    }
    for (size_t i = 0; !path && i < directories.count; i++) {
        const char *candidate = xformat("%s/%s", (const char *)directories.at[i], exec->command);

        if (eaccess(candidate, X_OK) == 0)
            path = candidate;
    }
    if (path)
        return safe_path_check(error, path, false) == PATH_SAFE ? path : NULL;
    tree_fail(error, tree_place(exec->node, "command"),
              "the exec plugin \"%s\" is not in " PLUGIN_PATH "; install it there, or give its path", exec->command);
    if (exec->install_hint)
        error_advise(error, "%s", text_trim(exec->install_hint));
    return NULL;
}

/* The command and its whole environment, and the cache entry for what it prints. */
struct plugin {
    const struct kube_exec *exec;
    const char *program;
    struct frame request;
    struct cache_entry entry;
};

static bool plugin_open(struct error *error, const char *directory, const struct access *access, struct plugin *plugin)
{
    const struct kube_exec *exec = access->exec;
    const struct passwd *account = getpwuid(geteuid());
    struct list arguments = {0}, environment = {0}, identity = {0};

    *plugin = (struct plugin){exec, plugin_program(error, exec)};
    if (!plugin->program)
        return false;
    list_add(&arguments, plugin->program);
    list_extend(&arguments, &exec->arguments);
    if (account)
        list_add(&environment, xformat("HOME=%s", account->pw_dir));
    list_add(&environment, "PATH=" PLUGIN_PATH);
    exec_environment(exec, access->cluster, access->connection.ca, false, &environment);
    plugin->request.field[HELPER_ARGUMENTS] = bytes_pack(&arguments);
    plugin->request.field[HELPER_ENVIRONMENT] = bytes_pack(&environment);

    /* A credential that was made for one cluster, user or command is never sent for another. */
    list_add(&identity, xformat("%u %s", geteuid(), access->server));
    list_add(&identity, base64_encode(plugin->request.field[HELPER_ARGUMENTS]));
    list_add(&identity, base64_encode(plugin->request.field[HELPER_ENVIRONMENT]));
    return cache_entry_open(error, directory, "exec", &identity, 0600, &plugin->entry);
}

static bool read_cached(const struct plugin *plugin, const char *refused, struct plugin_result *result)
{
    result->was_cached = cache_entry_read(&plugin->entry, CACHE_CONTENT, &result->output, &(int64_t){0}) &&
                         !text_is(result->output.data, refused) &&
                         exec_read_output(IGNORE_ERROR, plugin->exec, result->output, &result->credential) &&
                         clock_wall_ms() / 1000 < result->credential.expires;
    return result->was_cached;
}

static enum fault run(struct error *error, const struct deadline *deadline, struct plugin *plugin,
                      struct plugin_result *result)
{
    struct frame reply;
    enum fault fault = helper_call(error, deadline, MODE_PLUGIN, &plugin->request, &reply);

    if (fault != FAULT_NONE) {
        error_prefix(error, xformat("the exec plugin %s", plugin->program));
        error_advise(error, "run it by hand as this user, with PATH=" PLUGIN_PATH ", to see its messages");
        return fault;
    }
    result->output = reply.field[HELPER_BODY].data ? reply.field[HELPER_BODY] : bytes_of("");
    if (!exec_read_output(error, plugin->exec, result->output, &result->credential))
        return FAULT_SERVER;
    cache_entry_write(&plugin->entry, CACHE_CONTENT, result->output);
    cache_entry_remove(&plugin->entry, CACHE_BACKOFF);
    return FAULT_NONE;
}

static enum fault obtain(struct error *error, const struct deadline *deadline, struct plugin *plugin,
                         struct plugin_result *result)
{
    const char *refused = result->output.data;
    int64_t started = clock_steady_ms(), age_ms;
    struct bytes failure;

    for (bool my_turn = false;;) {
        if (read_cached(plugin, refused, result))
            return FAULT_NONE;
        /* Logins that waited for a run share its failure. The next one tries again. */
        if (cache_entry_read(&plugin->entry, CACHE_BACKOFF, &failure, &age_ms) &&
            age_ms < clock_steady_ms() - started) {
            error_set(error, REASON_UNAVAILABLE, "%s", failure.data);
            return FAULT_SERVER;
        }
        if (my_turn)
            break;
        my_turn = cache_entry_lock(&plugin->entry, deadline->timeout_ms);
        if (!my_turn && !cache_entry_wait(error, *deadline, &plugin->entry))
            return FAULT_HELPER;
    }
    cache_entry_remove(&plugin->entry, CACHE_CONTENT);

    bool fair = cache_entry_has_fair_time(deadline);
    enum fault fault = run(error, deadline, plugin, result);
    if (fault == FAULT_SERVER && fair)
        cache_entry_write(&plugin->entry, CACHE_BACKOFF, bytes_of(error_message(error)));
    return fault;
}

enum fault plugin_credential(struct error *error, const struct deadline *deadline, const char *directory,
                             const struct access *access, struct plugin_result *result)
{
    struct plugin plugin;

    if (!plugin_open(error, directory, access, &plugin))
        return FAULT_CONFIG;

    enum fault fault = obtain(error, deadline, &plugin, result);
    cache_entry_close(&plugin.entry);
    return fault;
}

void plugin_forget(const char *directory, const struct access *access)
{
    struct plugin plugin;

    if (!plugin_open(IGNORE_ERROR, directory, access, &plugin))
        return;
    cache_entry_remove(&plugin.entry, CACHE_CONTENT);
    cache_entry_close(&plugin.entry);
}
