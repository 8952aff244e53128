/*
 * What `enable` or `disable` would change. Making a plan changes no setting, so `check` and --dry-run use the same
 * code. The changes are in an order in which the host is safe after each one, since the command may be killed at any
 * time.
 */
#ifndef CLI_ADMIN_ENABLE_PLAN_H
#define CLI_ADMIN_ENABLE_PLAN_H

#include "common/util/list.h"
#include "host/accounts/tool.h"
#include "host/config/config.h"
#include "host/sessions/store.h"

#define FILE_HEADER "# Written by pam-k8s-oidc enable, which replaces any edit. pam-k8s-oidc disable removes it.\n"
#define RELOAD_PATH RUN_DIRECTORY "/reload-sshd" /* is there from a change of sshd's settings until its reload */

struct change {
    enum {
        CHANGE_FILE,
        CHANGE_COMMAND,
        CHANGE_RELOAD,   /* of sshd, by `command`; that is NULL if an administrator must do it */
        CHANGE_TEMPLATE, /* what `refresh` writes for the NSS module */
    } kind;
    const char *service, *purpose; /* for `check` */
    const char *path;
    const char *before, *after; /* NULL for no file */
    mode_t mode;                /* of a new file */
    const char **command;
};

struct remark {
    const char *service, *text;
};

struct plan {
    const struct config *config; /* NULL for `disable` */
    const char *service;         /* of what is added next */
    struct list changes;
    struct list refusals;   /* any one keeps all changes from being made */
    struct list warnings;   /* of what will still not work; both are of struct remark */
    struct list notes;      /* for the administrator, at the end */
    bool has_unknown_stack; /* one of the refusals: the administrator must place the module's line */
};

/* A file's text, or NULL if there is none. Any other failure is a refusal. */
const char *plan_read(struct plan *plan, const char *path);

/* Adds nothing, and returns false, if the file has that text already. NULL removes the file. */
bool plan_file(struct plan *plan, const char *purpose, const char *path, const char *text, mode_t mode);

/* These files are safe only with the module's line. A new one becomes comments, and nothing in force is taken away. */
void plan_hold_back(struct plan *plan, const struct list *paths);

/* The words end in NULL. */
void plan_command(struct plan *plan, const char *purpose, const char *const *words);
#define PLAN_COMMAND(plan, purpose, ...) plan_command(plan, purpose, (const char *const[]){__VA_ARGS__, NULL})

void plan_add(struct plan *plan, struct change change);
void plan_refuse(struct plan *plan, const char *format, ...) PRINTF_LIKE(2, 3);
void plan_warn(struct plan *plan, const char *format, ...) PRINTF_LIKE(2, 3);
void plan_note(struct plan *plan, const char *format, ...) PRINTF_LIKE(2, 3);

/* A path at which a tool can read this text, for as long as this process runs. */
const char *plan_draft(const char *text);

/* Whether an earlier run has changed settings that the running sshd has not read. */
bool plan_owes_reload(const char *pid_file);

/* Prints the commands, and the files as a diff. */
void plan_print(const struct plan *plan);

/* Keeps other runs out until this process ends. */
bool plan_lock(struct error *error);

/* Makes the changes, and prints each. After a failure it puts the files back. */
bool plan_apply(struct error *error, const struct plan *plan);

#endif
