/* The task that follows a stack that has succeeded. It makes the account, records its owner, or updates the record. */
#include <math.h>

#include "common/nolibs/log_line.h"
#include "common/util/json.h"
#include "host/accounts/account_status.h"
#include "verifier/verifier.h"

enum {
    CREATE_MS = 60 * 1000, /* for the logins ahead of this one, and for useradd */
    UPDATE_WAIT_MS = 2000,
};

struct bytes verify_owner_request(const struct decision *decision)
{
    const struct login *login = &decision->login;

    if (login->owner_change == OWNER_KEEP)
        return bytes_of(NULL);

    const struct owner owner = owner_of_identity(&decision->identity);
    return bytes_of(json_show(json_pack(
        "{ss ss ss ss sb sb}", "source", owner.source->name, "issuer", owner.issuer, "sub", owner.sub, "username",
        owner.username, "claim", login->owner_change == OWNER_CLAIM, "create", login->owner_change == OWNER_CREATE)));
}

static void add_log_line(struct task *task, const char *key, const char *event, const struct owner_record *record,
                         const struct owner *owner, const char *detail)
{
    struct log_line line = {0};

    log_line_add(&line, key, event, LOG_SHORT);
    if (record) {
        log_line_add(&line, "account", record->name, LOG_SHORT);
        log_line_add(&line, "uid", xformat("%u", record->uid), LOG_SHORT);
    }
    log_line_add(&line, "iss", owner->issuer, LOG_SHORT);
    log_line_add(&line, "sub", owner->sub, LOG_SHORT);
    log_line_add(&line, "username", owner->username, LOG_LONG);
    log_line_add_detail(&line, detail);
    task->reply.field[REPLY_LOG_LINE] = bytes_of(xformat("%s", line.text));
}

/*
 * Two names can map to the same uid, and two people to the same name. So only one login at a time may change the
 * records. The lock ends with this process.
 */
static bool lock_and_find(struct error *error, struct owner *owner, const char *account, int64_t wait_ms)
{
    verify_announce(clock_steady_ms() + CREATE_MS);
    if (owner_records_lock(error, wait_ms) < 0)
        return false;
    return owner_find_records(error, owner, account);
}

/* Succeeds only if the account is complete, and belongs to the person who was allowed to log in. */
static bool take_account(struct error *error, struct task *task, struct owner *owner, const char *name, bool creates)
{
    struct account_plan plan;

    if (!lock_and_find(error, owner, name, CREATE_MS))
        return false;

    enum account_status status = account_status(error, task->config, owner, name, &plan);
    if (status == ACCOUNT_REFUSED)
        return false;
    if (status == ACCOUNT_THEIRS)
        return true;
    if (creates && status != ACCOUNT_TO_MAKE)
        return FAIL(error, REASON_NO_ROLE, "someone made it during this login; log in again");
    if (!creates && status == ACCOUNT_TO_MAKE)
        return FAIL(error, REASON_NO_ROLE, "someone removed it during this login; log in again");

    if (creates) {
        if (!useradd_make(error, &plan))
            return false;
        add_log_line(task, "new_account", "created", &plan.record, owner, NULL);
    } else {
        if (!owner_record_write(error, &plan.record))
            return false;
        add_log_line(task, "owner", "recorded", &plan.record, owner, NULL);
    }
    return true;
}

static bool update_record(struct error *error, struct task *task, struct owner *owner, const char *account)
{
    if (!lock_and_find(error, owner, account, UPDATE_WAIT_MS))
        return false;

    const struct owner_record *record = owner_updated_record(owner);
    if (!record)
        return true;

    const struct owner_record *old = owner->records.at[0];
    if (!text_is(old->name, record->name) && !owner_record_rename(error, old->name, record->name))
        return false;
    if (!owner_record_write(error, record))
        return false;
    add_log_line(task, "owner", "updated", record, owner, NULL);
    return true;
}

/* `asked` is what verify_owner_request() made. */
static bool change_owner(struct error *error, struct task *task, const json_t *asked)
{
    const char *account = task->request.field[REQUEST_ACCOUNT].data, *source = json_text(asked, "source");
    bool creates = json_is_true(json_object_get(asked, "create"));
    struct owner owner = {
        .source = source ? config_source(task->config, source) : NULL,
        .issuer = json_text(asked, "issuer"),
        .sub = json_text(asked, "sub"),
        .username = json_text(asked, "username"),
        .token_time = INFINITY, /* the decision has checked the token's time already */
    };

    if (!owner.source || !owner.source->own_account || !owner.issuer || !owner.sub || !owner.username)
        return FAIL(error, REASON_CONFIG, "the config has changed during this login; log in again");
    if (creates || json_is_true(json_object_get(asked, "claim")))
        return take_account(error, task, &owner, account, creates);
    /* The account has its owner, so a full disk must not keep that owner out. */
    if (!update_record(error, task, &owner, account))
        add_log_line(task, "owner", "not-updated", NULL, &owner, error_message(error));
    return true;
}

bool verify_create_account(struct error *error, struct task *task)
{
    const struct bytes text = bytes_of(request_text(task, REPLY_NEW_ACCOUNT));
    const json_t *asked = json_read_object(error, text, REASON_UNAVAILABLE, "the request");

    if (asked && change_owner(error, task, asked))
        return true;
    error_prefix(error, "the account was not made or did not get its owner, so the login is stopped");
    return false;
}
