/*
 * The tasks that judge a login, by a token or by a session, and the two tasks of browser sign-in.
 * Until a token has verified, nothing that the client is told about it depends on the config.
 */
#include <inttypes.h>
#include <sys/utsname.h>

#include "common/util/text.h"
#include "host/decision/authorize.h"
#include "host/decision/bound_check.h"
#include "host/issuer/issuer.h"
#include "host/policy/policy.h"
#include "host/sessions/newest.h"
#include "verifier/verifier.h"

#define EXPIRED "the token has expired; get a new one"

/* The words of sshd's SSH_CONNECTION. */
enum connection_word {
    CLIENT_PORT = 1,
    SERVER_ADDRESS = 2,
    SERVER_PORT = 3,
};

/* What the client is told if its token has not verified, or NULL for nothing. */
static const char *message_for_stranger(const struct error *error, const struct decision *decision)
{
    if (error->reason == REASON_TRUNCATED || error->reason == REASON_TOO_LARGE || error->reason == REASON_MALFORMED)
        return error_message(error);
    /* `expired` comes from the token alone, whatever the reason was. So it does not show if the issuer is known. */
    if (decision->summary.expired)
        return EXPIRED;
    return NULL;
}

/* Whether the deny rules stop only this sign-in or its tokens, as after a stolen laptop. */
static bool new_sign_in_would_pass(const struct config *config, struct identity identity)
{
    if (!identity.sign_in.time)
        return false;
    identity.sign_in = (struct sign_in){.time = clock_wall_ms() / 1000};
    return deny_evaluate(IGNORE_ERROR, config, &identity, NULL) == RULE_FAILS;
}

static const char *message_for_no_role(const struct login_request *request, const struct decision *decision)
{
    const char *username = decision->identity.username;

    if (decision->account_error)
        return xformat("you cannot have the account %s: %s", request->account, error_message(decision->account_error));
    if (decision->account_is_missing)
        return xformat("you are signed in as %s, but your account %s does not exist on this host; ask its "
                       "administrator to create it",
                       username, request->account);
    if (decision->own_account)
        return xformat("%s has no role that allows the account %s on %s; your own account is %s", username,
                       request->account, request->service, decision->own_account);
    return xformat("%s has no role that allows the account %s on %s", username, request->account, request->service);
}

/* What the client is told if its token has verified, and the login is refused all the same. */
static const char *message_for_holder(const struct error *error, const struct config *config,
                                      const struct login_request *request, const struct decision *decision)
{
    if (error->reason == REASON_DENIED && new_sign_in_would_pass(config, decision->identity))
        return "this host's administrator has ended your sign-in; " SIGN_IN_AGAIN;
    switch (error->reason) {
    case REASON_EXPIRED:
        return EXPIRED;
    case REASON_BINDING:
        return xformat("%s; %s", error->detail, error->fix);
    case REASON_TRUNCATED:
    case REASON_NOT_YET_VALID:
    case REASON_LIFETIME:
    case REASON_REPLAYED:
        return error_message(error);
    case REASON_NO_ROLE:
        return message_for_no_role(request, decision);
    case REASON_UNAVAILABLE:
    case REASON_CONFIG:
        return CANNOT_CHECK;
    default:
        return xformat("the token is genuine, but this host refuses it (%s)", reason_name(error->reason));
    }
}

static struct bytes join_names(const struct list *names)
{
    if (names->count == 0)
        return bytes_of(NULL);
    return bytes_of(list_join(names, ","));
}

/* The fields for the audit line, whether the login is allowed or not. */
static void describe(const struct decision *decision, struct frame *reply)
{
    const char *const *claims = decision->summary.claims;
    struct bytes *field = reply->field;

    frame_set_flag(reply, REPLY_VERIFIED, decision->verified);
    if (decision->source)
        field[REPLY_SOURCE] = bytes_of(decision->source->name);
    if (decision->verified && decision->identity.username) {
        field[REPLY_USERNAME] = bytes_of(decision->identity.username);
    } else {
        field[REPLY_ISS] = bytes_of(claims[SUMMARY_ISS]);
        field[REPLY_SUB] = bytes_of(claims[SUMMARY_SUB]);
    }
    field[REPLY_TOKEN_ID] = bytes_of(decision->token_id);
    field[REPLY_SIGN_IN_ID] = bytes_of(decision->identity.sign_in.token_id);
    field[REPLY_AUDIENCE] = bytes_of(decision->audience);
    field[REPLY_JTI] = bytes_of(claims[SUMMARY_JTI]);
    field[REPLY_POD] = bytes_of(claims[SUMMARY_POD]);
    field[REPLY_RUN] = bytes_of(claims[SUMMARY_RUN]);
    field[REPLY_ROLES] = join_names(&decision->roles.names);
    field[REPLY_UNANSWERED] = join_names(&decision->roles.unanswered);
}

/* NULL if the application is not sshd. */
static const char *connection_word(const struct task *task, enum connection_word index)
{
    const struct list words = text_split(request_text(task, REQUEST_SSH_CONNECTION), " ");

    return words.count > index ? words.at[index] : NULL;
}

/* All that the module needs for a login that is allowed. `inside` is the session that stood in for a token, or NULL. */
static void add_grant(struct task *task, const struct decision *decision, const struct session *inside)
{
    const struct bytes *asked = task->request.field;
    struct bytes *field = task->reply.field;

    field[REPLY_GROUPS] = bytes_pack(&decision->roles.unix_groups);
    field[REPLY_DETAIL] = bytes_of(decision_caveat(decision));
    field[REPLY_NEW_ACCOUNT] = verify_owner_request(decision);
    field[REPLY_SESSION] = session_encode(&(struct session){
        .config = asked[REQUEST_CONFIG].data,
        .source = decision->source->name,
        .username = decision->identity.username,
        .token_id = decision->token_id,
        .sign_in_time = decision->identity.sign_in.time,
        .sign_in_token_id = decision->identity.sign_in.token_id,
        .claims = decision->payload,
        .groups = decision->identity.groups,
        .unix_groups = decision->roles.unix_groups,
        .account = asked[REQUEST_ACCOUNT].data,
        .service = asked[REQUEST_SERVICE].data,
        .rhost = asked[REQUEST_RHOST].data,
        .rport = connection_word(task, CLIENT_PORT),
        .audience = decision->audience,
        .server_port = connection_word(task, SERVER_PORT),
        .shares_account = decision->login.own_account_error != NULL,
        .max_session = roles_max_session(&decision->roles.grants, &decision->login),
        .inside = inside ? inside->id : NULL,
        .inside_is_owner = inside && inside->owns_audit_session,
        .audit_session = process_own_audit_session(),
    });
}

static struct login_request read_request(const struct task *task)
{
    const struct bytes *asked = task->request.field;
    const char *address = connection_word(task, SERVER_ADDRESS);
    struct login_request request = {
        .token = request_text(task, REQUEST_TOKEN),
        .cut_at = (size_t)frame_number(&task->request, REQUEST_CUT_AT),
        .account = asked[REQUEST_ACCOUNT].data,
        .service = asked[REQUEST_SERVICE].data,
        .required_groups = asked[REQUEST_GROUPS].data,
        .from_browser = asked[REQUEST_FROM_BROWSER].data != NULL,
    };

    if (address)
        list_add(&request.addresses, address);
    return request;
}

bool verify_decide(struct error *error, struct task *task)
{
    const struct login_request request = read_request(task);
    struct bytes *field = task->reply.field;
    struct decision decision;
    bool allowed = decide(error, &task->trace, &task->deadline, task->config, &request, &decision);

    describe(&decision, &task->reply);
    if (allowed) {
        add_grant(task, &decision, NULL);
        return true;
    }

    const char *message;
    if (decision.verified)
        message = message_for_holder(error, task->config, &request, &decision);
    else
        message = message_for_stranger(error, &decision);
    if (message)
        field[REPLY_MESSAGE] = bytes_of(xformat("%.*s", MAX_MESSAGE_BYTES, message));
    return false;
}

/* `-S none` makes a new connection, also where ControlPersist would use the old one. */
static const char *ssh_command(const struct session *session)
{
    const char *host = session->audience ? text_after(session->audience, SSH_SCHEME) : NULL;
    const char *port = "";
    struct utsname names = {0};

    uname(&names);
    if (!host)
        host = names.nodename;
    if (session->server_port && !text_is(session->server_port, "22"))
        port = xformat("-p %s ", session->server_port);
    return xformat("ssh -S none %s%s@%s", port, session->account, host);
}

static const char *message_for_old_session(const struct session *session, const struct session_use *use)
{
    const char *limit = tree_text(use->expired_role->node, "useSession");

    if (use->is_own_account)
        return xformat("your newest login is %" PRId64
                       " minutes old, and useSession is %s. To renew it for this window "
                       "too, run on your own machine: %s true",
                       session_age_ms(use->login) / 60000, limit, ssh_command(session));

    const char *cause = "the login that started this window has logged out";
    if (!use->is_left_behind)
        cause = xformat("this login is older than useSession (%s)", limit);
    return xformat("%s. On a shared account, sudo then works only in a new login, outside your old tmux or screen; "
                   "`tmux -L $$` starts another. Run on your own machine: %s",
                   cause, ssh_command(session));
}

bool verify_use_session(struct error *error, struct task *task)
{
    const struct bytes *asked = task->request.field;
    const struct session *session = session_of_application(error, asked[REQUEST_ACCOUNT].data, task->caller);
    struct bytes *field = task->reply.field;
    struct session_use use;
    struct decision decision;

    if (!session && error->reason == REASON_NO_ROLE)
        field[REPLY_MESSAGE] =
            bytes_of("sudo runs under tmux or setsid, and another user has a process in this session. "
                     "So the session cannot stand in for a token; run sudo in a new ssh connection");
    if (!session)
        return false;

    bool allowed = decide_by_session(error, &task->trace, &task->deadline, task->config, session,
                                     asked[REQUEST_SERVICE].data, asked[REQUEST_GROUPS].data, &decision, &use);
    describe(&decision, &task->reply);
    field[REPLY_SESSION_ID] = bytes_of(session->id);
    if (use.expired_role)
        field[REPLY_MESSAGE] = bytes_of(message_for_old_session(session, &use));
    if (allowed)
        add_grant(task, &decision, session);
    return allowed;
}

bool verify_look_up(struct error *error, struct task *task)
{
    if (task->reply.field[REPLY_MAY_OPEN].data)
        return true;
    error_set(error, REASON_NO_ROLE,
              "no role allows the account \"%s\" on %s, so the rest of the token was not asked for",
              task->request.field[REQUEST_ACCOUNT].data, task->request.field[REQUEST_SERVICE].data);
    return ADVISE(error, "add both to a role, or put the account in ownAccount's memberOf group");
}

/* Browser sign-in takes two tasks, so that no verifier runs while the person reads the prompt. */

static const struct source *find_issuer(struct error *error, struct task *task)
{
    const struct source *source = device_source(error, task->config, request_text(task, REQUEST_DEVICE));

    if (source)
        task->reply.field[REPLY_SOURCE] = bytes_of(source->name);
    return source;
}

bool verify_browser_start(struct error *error, struct task *task)
{
    const struct source *source = find_issuer(error, task);
    struct bytes *field = task->reply.field;
    struct device_grant grant;

    verify_announce(clock_steady_ms() + 3 * task->deadline.timeout_ms); /* discovery, the code, and the QR code */
    if (!source || !device_begin(error, task->config, source, &grant))
        return false;
    field[REPLY_LINK] = bytes_of(grant.link);
    field[REPLY_USER_CODE] = bytes_of(grant.user_code);
    if (source->device_flow->qr_code)
        field[REPLY_QR_CODE] = bytes_of(device_qr_code(&grant));
    field[REPLY_DEVICE_CODE] = device_save(&grant);
    return true;
}

bool verify_browser_wait(struct error *error, struct task *task)
{
    const struct source *source = find_issuer(error, task);
    struct device_grant grant;

    if (!source || !device_resume(error, task->config, source, task->request.field[REQUEST_DEVICE_CODE], &grant))
        return false;
    verify_announce(clock_steady_ms() + DEVICE_WAIT_MS + grant.timeout_ms);

    const char *token = device_wait(error, &grant);
    task->reply.field[REPLY_TOKEN] = bytes_of(token);
    if (!token && error->reason != REASON_UNAVAILABLE)
        task->reply.field[REPLY_MESSAGE] = bytes_of(error_message(error));
    return token != NULL;
}
