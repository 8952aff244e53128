#include "pam/new_account.h"

#include "pam/audit.h"

bool new_account_create(const struct attempt *attempt, struct bytes account)
{
    struct reply reply = {0};

    verifier_call(attempt, TASK_CREATE_ACCOUNT, &(struct frame){{[REPLY_NEW_ACCOUNT] = account}}, &reply);
    audit_task(attempt, "new_account", "failed", &reply);

    bool created = reply.reason == REASON_OK;
    reply_forget(&reply);
    return created;
}
