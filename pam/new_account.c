/*
 * Has the account of a first login made, and stops a login whose account is not what sshd believes it to be.
 *
 * This file holds the module's only two exits. Both end sshd's process for one connection, at a point where sshd would
 * go on with the login whatever the module returned. No other application is ever ended.
 */
#include <dlfcn.h>
#include <security/pam_ext.h>
#include <security/pam_modutil.h>
#include <syslog.h>
#include <unistd.h>

#include "common/nolibs/provisional.h"
#include "pam/internal.h"

#define NO_ACCOUNT ":account-not-made" /* passwd cannot hold a name with ":" */

enum {
    SSHD_FATAL = 255 /* the status with which sshd itself gives up a connection */
};

bool new_account_create(const struct attempt *attempt, struct bytes account)
{
    struct verifier_reply reply = {0};

    verifier_call(attempt, TASK_CREATE_ACCOUNT, &(struct frame){.field = {[REPLY_NEW_ACCOUNT] = account}}, &reply);
    audit_task(attempt, "new_account", "failed", &reply);

    bool created = reply.reason == REASON_OK;
    reply_forget(&reply);
    if (created)
        return true;
    /* The account may exist and belong to someone else. The stack has succeeded, so sshd would open that account. */
    if (application_is_sshd(attempt->pamh))
        _exit(SSHD_FATAL);
    /* Any other application's account step now finds no such user. */
    if (pam_set_item(attempt->pamh, PAM_USER, NO_ACCOUNT) != PAM_SUCCESS)
        pam_set_item(attempt->pamh, PAM_USER, NULL);
    return false;
}

/* The NSS module answers for no uid, so an entry that is found by its uid is real. */
static bool matches_passwd(pam_handle_t *pamh, const struct sshd_entry *entry_of_sshd)
{
    const struct passwd *entry = pam_modutil_getpwuid(pamh, entry_of_sshd->uid);

    return entry && text_is(entry->pw_name, entry_of_sshd->name) && entry->pw_gid == entry_of_sshd->gid &&
           text_is(entry->pw_dir, entry_of_sshd->home) && text_is(entry->pw_shell, entry_of_sshd->shell);
}

void new_account_guard(pam_handle_t *pamh)
{
    const char *account = NULL;

    if (!application_is_sshd(pamh))
        return;

    void *library = dlopen(NSS_LIBRARY, RTLD_LAZY | RTLD_NOLOAD);
    if (!library)
        return;
    pam_get_item(pamh, PAM_USER, (const void **)&account);

    const struct sshd_entry *entry_of_sshd = dlsym(library, SSHD_ENTRY_SYMBOL);
    bool is_provisional = entry_of_sshd && entry_of_sshd->uid != 0 && text_is(entry_of_sshd->name, account);
    if (is_provisional && !matches_passwd(pamh, entry_of_sshd)) {
        pam_syslog(pamh, LOG_ERR,
                   "new_account=stopped account=%s detail=\"sshd has a provisional entry, and passwd has no account "
                   "like it. A first login needs a token. After a change to ownAccount, run: pam-k8s-oidc refresh\"",
                   entry_of_sshd->name);
        _exit(SSHD_FATAL); /* sshd would open the session even if this hook failed */
    }
    dlclose(library);
}
