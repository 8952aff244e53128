/* Where tokens come from: the options of `run`, or a profile. */
#include "cli/tokens/token_source.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/tokens/child.h"
#include "cli/tokens/kubeconfig.h"
#include "cli/tokens/sign_in.h"
#include "cli/tokens/user_askpass.h"
#include "common/https/https.h"
#include "common/kube/exec.h"
#include "common/nolibs/clock.h"
#include "common/oidc/bound.h"
#include "common/util/bytes.h"
#include "common/util/file.h"
#include "common/util/json.h"
#include "common/util/text.h"
#include "common/util/worker.h"
#include "common/util/yaml_schema.h"

#define WORKER_NAME "the process that gets the token"

enum {
    TOOL_LIMIT_MS = 60 * 1000 /* half of the time that sshd gives a login */
};

/* The fields of a worker's reply. */
enum result_tag {
    RESULT_TOKEN,
    RESULT_KEY,
    RESULT_SIGN_IN,
    RESULT_EXPIRES,
    RESULT_IS_REUSABLE,
    RESULT_ERROR,
};

static const char *require_jws(struct error *error, const char *token, const char *origin)
{
    struct sent_token sent;

    if (!token || sent_token_parse(error, token, &sent))
        return token;
    if (!*token)
        error_set(error, REASON_MALFORMED, "the token is empty");
    error_prefix(error, origin);
    return NULL;
}

static const char *from_file(struct error *error, const char *path)
{
    return require_jws(error, file_read_text(error, file_open_any, path), path);
}

static const char *from_credential(struct error *error, const struct kube_exec *exec, const char *what,
                                   struct bytes output, struct client_token *out)
{
    struct credential credential;

    if (!exec_read_output(error, exec, output, &credential))
        return NULL;
    if (!credential.token)
        error_set(error, REASON_CONFIG, "%s gave a client certificate and no token", what);
    out->expires = credential.expires;
    return require_jws(error, credential.token, what);
}

/* An inherited HOST_VARIABLE is for another login, so the command never gets it. */
static struct list command_environment(const char *host)
{
    const struct list inherited = user_askpass_environment();
    struct list environment = {0};

    FOR_EACH (const char *assignment, &inherited)
        if (!text_after(assignment, HOST_VARIABLE "="))
            list_add(&environment, assignment);
    if (host)
        list_add(&environment, xformat(HOST_VARIABLE "=%s", host_plain_name(host)));
    return environment;
}

static const char *from_command(struct error *error, const char *command, const char *host, struct client_token *out)
{
    struct tool tool = {
        .what = "the token command", .limit_ms = TOOL_LIMIT_MS, .environment = command_environment(host)};
    struct bytes output;

    list_add(&tool.arguments, "/bin/sh");
    list_add(&tool.arguments, "-c");
    list_add(&tool.arguments, command);
    if (child_capture(error, tool, &output) != CAPTURE_SUCCEEDED)
        return NULL;

    const char *text = file_clean_text(output);
    if (!text)
        error_set(error, REASON_MALFORMED, "%s printed NUL bytes, which no token has", tool.what);
    if (!text || *text != '{')
        return require_jws(error, text, tool.what);

    /* An ExecCredential, of whichever version it says. */
    const json_t *credential = json_read_object(IGNORE_ERROR, bytes_of(text), REASON_MALFORMED, tool.what);
    const char *version = json_text(credential, "apiVersion");
    const struct kube_exec exec = {.command = "(the token command)",
                                   .api_version = version ? version : "client.authentication.k8s.io/v1"};
    return from_credential(error, &exec, tool.what, bytes_of(text), out);
}

static const char *from_plugin(struct error *error, const struct kube_context *context, bool has_limit,
                               struct client_token *out)
{
    const struct kube_exec *exec = context->user->exec;
    const struct kube_cluster *cluster = context->cluster;
    struct tool tool = {.what = xformat("the exec plugin %s", exec->command),
                        .environment = user_askpass_environment(),
                        .interactive = exec->interactive != INTERACTIVE_NEVER && isatty(STDIN_FILENO)};
    const char *ca = cluster->ca_data;
    struct bytes output;

    if (has_limit)
        tool.limit_ms = TOOL_LIMIT_MS;
    if (exec->interactive == INTERACTIVE_ALWAYS && !tool.interactive) {
        tree_fail(error, tree_place(exec->node, "interactiveMode"),
                  "this exec plugin needs a terminal, and standard input is not one");
        return NULL;
    }
    list_add(&tool.arguments, exec->command);
    list_extend(&tool.arguments, &exec->arguments);
    if (exec->wants_cluster && !ca && cluster->ca_file) {
        ca = https_read_ca(error, file_open_any, cluster->ca_file);
        if (!ca)
            return NULL;
    }
    exec_environment(exec, cluster, ca, tool.interactive, &tool.environment);

    enum capture_result result = child_capture(error, tool, &output);
    if (result == CAPTURE_DID_NOT_START && exec->install_hint)
        error_advise(error, "%s", text_trim(exec->install_hint));
    if (result != CAPTURE_SUCCEEDED)
        return NULL;
    out->is_reusable = true;
    return from_credential(error, exec, tool.what, output, out);
}

/* Tries the kinds of credential in the same order as kubectl. */
static const char *from_context(struct error *error, const struct kube_context *context, bool has_limit,
                                struct client_token *out)
{
    const struct kube_user *user = context->user;
    const char *origin = xformat("%s:%u", user->node->file, tree_place(user->node, "token")->line);

    if (user->token_file)
        return require_jws(error,
                           schema_read_secret_file(error, file_open_any, user->node, "tokenFile", user->token_file),
                           user->token_file);
    if (user->token)
        return require_jws(error, text_trim(user->token), origin);
    if (auth_provider_is_set(context))
        return require_jws(error, auth_provider_token(error, context), origin);
    if (user->exec)
        return from_plugin(error, context, has_limit, out);
    tree_fail(error, user->node,
              "the user of the context \"%s\" has no token, tokenFile, auth-provider or exec; use another context, or "
              "--token-command with `kubectl create token`",
              context->name);
    return NULL;
}

static const char *from_sign_in(struct error *error, const struct profile *profile, struct client_token *out)
{
    struct stored stored;
    struct token token;

    if (!signed_in_tokens(error, profile, &stored) || !token_parse(error, stored.id_token, &token))
        return NULL;
    out->expires = signed_in_expiry(&stored, &token);
    out->key = stored.key;
    if (stored.key && !key_nonce_find(token.claims))
        out->sign_in = stored.sign_in;
    return stored.id_token;
}

static const char *from_source(struct error *error, const struct profile *source, const char *host, bool has_limit,
                               struct client_token *out)
{
    const void *path = source->token_file ? source->token_file : source->kubeconfig;
    struct kube_context context;
    struct stat status;

    if (source->token_command)
        return from_command(error, source->token_command, host, out);
    out->is_reusable = stat(path, &status) == 0 && !S_ISREG(status.st_mode);
    if (source->token_file)
        return from_file(error, path);
    if (!kubeconfig_load(error, file_open_any, &(struct list){.at = &path, .count = 1}, source->context, &context))
        return NULL;
    out->context_name = context.name;
    return from_context(error, &context, has_limit, out);
}

/* Only `exp` is read, so it counts even if the host would refuse the token for something else. */
static void limit_to_exp(struct client_token *client_token)
{
    struct sent_token sent;

    if (!sent_token_parse(IGNORE_ERROR, client_token->token, &sent))
        return;

    const json_t *exp =
        json_object_get(json_read_object(IGNORE_ERROR, sent.jws.payload, REASON_MALFORMED, "it"), "exp");
    if (!json_is_number(exp))
        return;
    if (json_number_value(exp) < 0)
        client_token->expires = 0;
    else if (json_number_value(exp) < (double)client_token->expires)
        client_token->expires = (int64_t)json_number_value(exp);
}

bool token_source_get(struct error *error, const struct profile *source, const char *host, bool has_limit,
                      struct client_token *out)
{
    *out = (struct client_token){.expires = INT64_MAX};
    if (source->issuer_url) {
        out->token = from_sign_in(error, source, out);
        return out->token;
    }
    out->token = from_source(error, source, host, has_limit, out);
    if (out->token)
        limit_to_exp(out);
    return out->token;
}

void token_source_note_refusal(struct error *error, const struct profile *source)
{
    struct stored stored;

    if (!source || !source->issuer_url || !store_note_refusal(source, &stored))
        return;

    const char *step = "try again: the next login asks the provider for a fresh token. See: pam-k8s-oidc status";
    if (!stored.refresh_token)
        step = xformat("run: pam-k8s-oidc login %s", source->name);
    else if (stored.failure)
        step = xformat("you need a fresh token, but this client %s", stored.failure);
    error_advise(error, "%s. If you were just added to a group, %s", error->fix, step);
}

const char *token_source_audience(const char *host)
{
    if (!host)
        return NULL;
    return xformat(SSH_SCHEME "%s", host_plain_name(host));
}

const char *token_source_answer(struct error *error, const struct client_token *client_token, const char *audience)
{
    if (clock_wall_ms() / 1000 >= client_token->expires) {
        error_set(error, REASON_EXPIRED, "the token expired at %s, so it is not sent",
                  date_format(client_token->expires));
        error_advise(error, "get a new one, or check this machine's clock");
        return NULL;
    }
    if (!client_token->key)
        return client_token->token;
    return key_bind(error, client_token->key, client_token->token, client_token->sign_in, audience);
}

/*
 * In its own process group, the worker can end all that a tool has started. But only the foreground group can read a
 * terminal, so with a terminal the worker stays in its group.
 */
static bool lead_own_group(void)
{
    int terminal = open("/dev/tty", O_RDONLY | O_NOCTTY);

    if (terminal < 0)
        return setpgid(0, 0) == 0;
    close(terminal);
    return false;
}

static _Noreturn void work(const struct profile *source, const char *host, const struct subprocess *self)
{
    struct frame result = {0};
    struct client_token client_token;
    struct error error;
    bool leads_group;

    if (source->issuer_url) /* in its own session, the worker finishes a renewal even if its caller is killed */
        leads_group = setsid() >= 0;
    else
        leads_group = lead_own_group();
    if (token_source_get(&error, source, host, true, &client_token)) {
        result.field[RESULT_KEY] = bytes_of(client_token.key);
        result.field[RESULT_SIGN_IN] = bytes_of(client_token.sign_in);
        result.field[RESULT_TOKEN] = bytes_of(client_token.token);
        frame_set_number(&result, RESULT_EXPIRES, client_token.expires);
        frame_set_flag(&result, RESULT_IS_REUSABLE, client_token.is_reusable);
    } else {
        result.field[RESULT_ERROR] = bytes_of(error_message(&error));
    }
    if (leads_group && child_tool_was_ended())
        kill(0, SIGTERM);
    worker_reply(self, &result);
}

bool token_worker_start(struct error *error, const struct profile *source, const char *host, void (*prepare)(void),
                        struct subprocess *out)
{
    /* Until child_forget_command(), the worker would pass a signal on to the command. */
    const sigset_t mask = signals_block_all();
    /* A deadline could kill the worker in the middle of a renewal. Each request and each tool has its own limit. */
    bool is_forked = worker_fork(error, WORKER_NAME, INT64_MAX, out);

    if (!is_forked || out->pid != 0) {
        signals_restore(&mask);
        return is_forked;
    }
    child_forget_command();
    signals_restore(&mask);
    if (prepare)
        prepare();
    work(source, host, out);
}

bool token_worker_finish(struct error *error, struct subprocess *worker, struct client_token *out)
{
    struct frame result;

    if (!worker_collect(error, WORKER_NAME, worker, NULL, &result))
        return false;
    if (!result.field[RESULT_TOKEN].data)
        return FAIL(error, REASON_UNAVAILABLE, "%s", result.field[RESULT_ERROR].data);
    *out = (struct client_token){
        .token = result.field[RESULT_TOKEN].data,
        .key = result.field[RESULT_KEY].data,
        .sign_in = result.field[RESULT_SIGN_IN].data,
        .expires = frame_number(&result, RESULT_EXPIRES),
        .is_reusable = result.field[RESULT_IS_REUSABLE].data != NULL,
    };
    return true;
}

/* The pipe is silent only while the worker runs. The id of a worker that has ended may be another process's. */
void token_worker_interrupt(const struct subprocess *worker)
{
    if (poll(&(struct pollfd){.fd = worker->fd, .events = POLLIN}, 1, 0) == 0)
        kill(worker->pid, SIGTERM);
}
