#include "common/kube/plugin.h"

#include <string.h>
#include <unistd.h>

#include "common/base/accounts.h"
#include "common/base/clock.h"
#include "common/base/slot.h"
#include "common/base/text.h"
#include "common/base/trust.h"
#include "common/helper/helper.h"

const char *plugin_program(struct job *job, const struct kube_exec *exec)
{
    const char *path = strchr(exec->command, '/') ? exec->command : NULL;
    struct list directories = {0};

    if (exec->interactive == INTERACTIVE_ALWAYS) {
        tree_fail(job, tree_place(exec->node, "interactiveMode"),
                  "this exec plugin needs a terminal, which a login cannot give it; use another credential");
        return NULL;
    }
    text_split(job, PLUGIN_PATH, ":", &directories);
    for (size_t i = 0; !path && i < directories.count; i++) {
        const char *candidate = job_format(job, "%s/%s", (const char *)directories.at[i], exec->command);

        if (eaccess(candidate, X_OK) == 0)
            path = candidate;
    }
    if (!path) {
        tree_fail(job, tree_place(exec->node, "command"),
                  "the exec plugin \"%s\" is not in " PLUGIN_PATH "; install it there, or give its path",
                  exec->command);
        if (exec->install_hint)
            job_advise(job, "%s", text_trim(job, exec->install_hint));
    }
    return path && trust_path(job, path, false) == TRUST_OK ? path : NULL;
}

/* The command and its whole environment, and the slot for what it prints. */
struct plugin {
    const struct kube_exec *exec;
    const char *program;
    struct frame request;
    struct slot slot;
};

static bool plugin_open(struct job *job, const char *directory, const struct access *access, struct plugin *plugin)
{
    const struct kube_exec *exec = access->exec;
    struct list arguments = {0}, environment = {0}, identity = {0};
    struct passwd account;

    *plugin = (struct plugin){.exec = exec, .program = plugin_program(job, exec), .slot.directory = -1};
    if (!plugin->program)
        return false;

    list_add(job, &arguments, plugin->program);
    list_extend(job, &arguments, &exec->arguments);
    if (account_find(job, NULL, &account))
        list_add(job, &environment, job_format(job, "HOME=%s", account.pw_dir));
    list_add(job, &environment, "PATH=" PLUGIN_PATH);
    if (!exec_environment(job, exec, access->cluster, access->connection.ca, false, &environment))
        return false;
    plugin->request.field[FRAME_ARGUMENTS] = bytes_pack(job, &arguments);
    plugin->request.field[FRAME_ENVIRONMENT] = bytes_pack(job, &environment);

    /* A credential that was made for one cluster, user or command is never sent for another. */
    list_add(job, &identity, job_format(job, "%u %s", geteuid(), access->server));
    list_add(job, &identity, base64_encode(job, plugin->request.field[FRAME_ARGUMENTS]));
    list_add(job, &identity, base64_encode(job, plugin->request.field[FRAME_ENVIRONMENT]));
    return slot_open(job, directory, "exec", &identity, 0600, &plugin->slot);
}

static bool read_kept(struct job *job, const struct plugin *plugin, const char *refused, struct plugin_result *result)
{
    int64_t age_ms;

    result->was_kept = slot_read(job, &plugin->slot, SLOT_ENTRY, &result->output, &age_ms) &&
                       !text_is(result->output.data, refused) &&
                       exec_read_output(job, plugin->exec, result->output, &result->credential) &&
                       clock_wall_ms() / 1000 < result->credential.expires;
    return result->was_kept;
}

static bool run(struct job *job, struct plugin *plugin, struct plugin_result *result)
{
    struct frame reply;

    slot_remove(&plugin->slot, SLOT_ENTRY);
    if (!helper_call(job, MODE_PLUGIN, &plugin->request, &reply)) {
        job_prefix(job, job_format(job, "the exec plugin %s", plugin->program));
        job_advise(job, "run it by hand as this user, with PATH=" PLUGIN_PATH ", to see its messages");
    } else {
        result->output = reply.field[FRAME_BODY].data ? reply.field[FRAME_BODY] : bytes_of("");
        if (exec_read_output(job, plugin->exec, result->output, &result->credential)) {
            slot_write(job, &plugin->slot, SLOT_ENTRY, result->output);
            slot_remove(&plugin->slot, SLOT_PAUSE);
            return true;
        }
    }
    if (!job->local_fault)
        slot_write(job, &plugin->slot, SLOT_PAUSE, bytes_of(job_message(job)));
    return false;
}

static bool obtain(struct job *job, struct plugin *plugin, struct plugin_result *result)
{
    const char *refused = result->output.data;
    int64_t started = clock_steady_ms(), age_ms;
    struct bytes error;

    for (bool my_turn = false; !job->starved;) {
        if (read_kept(job, plugin, refused, result))
            return true;
        /* Logins that waited for a run share its failure. The next one tries again. */
        if (slot_read(job, &plugin->slot, SLOT_PAUSE, &error, &age_ms) && age_ms < clock_steady_ms() - started)
            return FAIL(job, REASON_UNAVAILABLE, "%s", error.data);
        if (my_turn)
            return run(job, plugin, result);
        if (!(my_turn = slot_lock(job, &plugin->slot)) && !slot_wait(job, &plugin->slot))
            return false;
    }
    return false;
}

bool plugin_credential(struct job *job, const char *directory, const struct access *access,
                       struct plugin_result *result)
{
    struct plugin plugin;
    bool ok = plugin_open(job, directory, access, &plugin) && obtain(job, &plugin, result);

    slot_close(job, &plugin.slot);
    return ok;
}

void plugin_forget(struct job *job, const char *directory, const struct access *access)
{
    struct plugin plugin;

    if (plugin_open(job, directory, access, &plugin))
        slot_remove(&plugin.slot, SLOT_ENTRY);
    slot_close(job, &plugin.slot);
}
