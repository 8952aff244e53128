/* The parts of `check`. `ban`, `refresh` and `enable` use some of them too. */
#ifndef CLI_ADMIN_CHECK_H
#define CLI_ADMIN_CHECK_H

#include "cli/admin/admin.h"
#include "common/util/json.h"
#include "host/cluster/cluster.h"

#define BAN_FILE_ENDING ".local.yaml" /* of the drop-ins that `ban` writes */

struct findings {
    struct list errors, warnings; /* of text */
    struct list usable;           /* the sources whose files could be opened */
    struct list services;         /* see check_services() */
    const struct hits *hits;      /* of each deny rule; NULL if they are not known */
};

/* check.c */

/* All that `check` finds without the network, except the services. */
void check_inspect(const struct config *config, struct findings *found);

/* Adds a warning or an error about a place in the config. */
void check_warn(struct list *messages, const struct node *place, const char *format, ...) PRINTF_LIKE(3, 4);

/* check_config.c: mistakes that let the config load. `seen` may be NULL. */

void check_deny(const struct config *config, const struct sightings *seen, struct findings *found);
void check_fleet(const struct config *config, struct findings *found);
void check_own_accounts(const struct config *config, struct list *errors);

/* Why a deny rule can never match the username; or NULL. `from` is the name of one of the config's sources, or NULL. */
const char *deny_user_mistake(const struct config *config, const char *from, const char *user);

/* What all usernames of a source start with, and what all its groups start with. */
const char *username_prefix_of(const struct source *source);
const char *groups_prefix_of(const struct source *source);

/* check_risks.c: what is legal but risky, or has no effect */

void check_find_risks(const struct config *config, struct list *warnings);

/* Whether another host could replay each issuer's tokens. */
void check_shared_names(const struct config *config, struct list *warnings);
void check_print_replay(const struct config *config);
json_t *check_replay_as_json(const struct config *config);

/* check_roles.c: roles that give more than they seem to */

void check_root(const struct config *config, struct list *warnings);
void check_use_session(const struct config *config, struct list *warnings);

/* check_online.c */

/* Tries a source's servers, prints each step, and returns whether all passed. */
bool check_online(const struct config *config, const struct source *source);

/* Whether the source answers each kind of review that logins send to it. Prints nothing. */
bool check_reviews(struct error *error, const struct config *config, const struct source *source);

/* credential.c */

/* Warns if the host's own credential for a cluster is near its end. */
void check_credential(const struct source *source, const struct access *access, struct list *warnings);

/* Fails if the source has `renewToken`, and its token cannot be renewed. Warns about the risks of a token that can. */
bool check_renewal(struct error *error, const struct config *config, const struct source *source,
                   const struct access *access, struct list *warnings);

/* refresh_accounts.c: what keeps ownAccount's `create` from working */

void check_new_accounts(const struct config *config, struct findings *found);

/* enable/check_services.c: a report on each service that a role lists */

struct list check_services(const struct config *config);
void check_print_services(const struct list *reports);
json_t *check_services_as_json(const struct list *reports);

/* access_report.c: who can reach which account, and who is denied */

void access_report_print(const struct config *config);

/* Prints one JSON object: the members of `before`, then the report's, then those of `after`. Neither may be empty. */
void access_report_print_json(const struct config *config, json_t *before, json_t *after);

#endif
