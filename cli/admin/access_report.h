/* Who can reach which account, and who is denied. */
#ifndef CLI_ADMIN_ACCESS_REPORT_H
#define CLI_ADMIN_ACCESS_REPORT_H

#include "cli/admin/admin.h"
#include "common/util/json.h"

enum party_kind {
    PARTY_USER,
    PARTY_GROUP,
    PARTY_SERVICE_ACCOUNT,
    PARTY_OTHER_SERVICE_ACCOUNTS, /* defaultRoles */
    PARTY_EVERYONE,
    PARTY_NO_ONE,
};

/* One row of the table: some identities, as one line of the config names them. */
struct party {
    const struct node *node;
    const char *source; /* NULL for any */
    enum party_kind kind;
    const char *name;  /* for the first three kinds */
    struct list rules; /* of struct rule, all of which must hold */
    const struct rbac *rbac;
    const char *until;
    const struct deny_rule *deny;
};

struct reach {
    const struct config *config;
    struct list *holders; /* for each of the config's roles, a list of struct party */
    struct list denied;   /* of struct party */
};

struct reach reach_find(const struct config *config);

/* reach_report.c */
void reach_print(const struct reach *reach);
void reach_add_json(const struct reach *reach, json_t *report);

#endif
