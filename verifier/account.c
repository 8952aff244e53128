/* The task that follows a stack that has succeeded. It makes the account, or records its owner, or their new name. */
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
    log_line_add(&line, "account", record ? record->name : NULL, LOG_SHORT);
    log_line_add(&line, "uid", record ? xformat("%u", record->uid) : NULL, LOG_SHORT);
    log_line_add(&line, "iss", owner->issuer, LOG_SHORT);
    log_line_add(&line, "sub", owner->sub, LOG_SHORT);
    log_line_add(&line, "username", owner->username, LOG_LONG);
    log_line_add_detail(&line, detail);
    task->reply.field[REPLY_LOG_LINE] = bytes_of(xformat("%s", line.text));
}

/* Two names can have one uid, and two people one name. So one login goes at a time. The lock ends with this process. */
static bool lock_and_find(struct error *error, struct owner *owner, const char *account, int64_t wait_ms)
{
    verify_announce(clock_steady_ms() + CREATE_MS);
    return owner_records_lock(error, wait_ms) >= 0 && owner_find_records(error, owner, account);
}

/* Succeeds only if the account is whole, and belongs to the one who was allowed to log in. */
static bool take_account(struct error *error, struct task *task, struct owner *owner, const char *name, bool creates)
{
    struct account_plan plan;

    if (!lock_and_find(error, owner, name, CREATE_MS))
        return false;

    enum account_status status = account_status(error, task->config, owner, name, &plan);
    if (status == ACCOUNT_REFUSED || status == ACCOUNT_THEIRS)
        return status == ACCOUNT_THEIRS;
    if (creates != (status == ACCOUNT_TO_MAKE))
        return FAIL(error, REASON_NO_ROLE, "someone %s it during this login; log in again",
                    creates ? "made" : "removed");
    if (creates ? !useradd_make(error, &plan) : !owner_record_write(error, &plan.record))
        return false;
    add_log_line(task, creates ? "new_account" : "owner", creates ? "created" : "recorded", &plan.record, owner, NULL);
    return true;
}

static bool update_record(struct error *error, struct task *task, struct owner *owner, const char *account)
{
    if (!lock_and_find(error, owner, account, UPDATE_WAIT_MS))
        return false;

    const struct owner_record *record = owner_updated_record(owner);
    if (!record)
        return true;

    const char *old_name = ((const struct owner_record *)owner->records.at[0])->name;
    if (!text_is(old_name, record->name) && !owner_record_rename(error, old_name, record->name))
        return false;
    if (!owner_record_write(error, record))
        return false;
    add_log_line(task, "owner", "updated", record, owner, NULL);
    return true;
}

static bool run(struct error *error, struct task *task, const json_t *asked)
{
    const char *account = task->request.field[REQUEST_ACCOUNT].data, *source = json_text(asked, "source");
    bool creates = json_is_true(json_object_get(asked, "create"));
    struct owner owner = {
        .source = source ? config_source(task->config, source) : NULL,
        .issuer = json_text(asked, "issuer"),
        .sub = json_text(asked, "sub"),
        .username = json_text(asked, "username"),
        .token_time = INFINITY, /* The decision has looked at it. */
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
    const char *text = task->request.field[REPLY_NEW_ACCOUNT].data;
    const json_t *asked = json_read_object(error, bytes_of(text ? text : ""), REASON_UNAVAILABLE, "the request");

    if (asked && run(error, task, asked))
        return true;
    error_prefix(error, "the account was not made or did not get its owner, so the login is stopped");
    return false;
}
