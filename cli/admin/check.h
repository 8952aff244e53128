/* The parts of `check`. */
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

/* All that `check` finds without the network, but for the services. */
void check_inspect(const struct config *config, struct findings *found);

/* A report on each service that a role lists: check_services.c. */
struct list check_services(const struct config *config);
void check_print_services(const struct list *reports);
json_t *check_services_as_json(const struct list *reports);

/* Adds a sentence to `warnings` for each thing that is legal but risky, or has no effect: check_risks.c. */
void check_find_risks(const struct config *config, struct list *warnings);

/* The same for one topic each, in a file of that name. */
void check_root(const struct config *config, struct list *warnings);
void check_use_session(const struct config *config, struct list *warnings);

/* These find errors too. `seen` may be NULL. */
void check_fleet(const struct config *config, struct findings *found);
void check_new_accounts(const struct config *config, struct findings *found);
void check_own_accounts(const struct config *config, struct list *errors);
void check_deny(const struct config *config, const struct sightings *seen, struct findings *found);

/* Why a deny rule with this `from`, which may be NULL, can never match the username; or NULL. */
const char *deny_user_mistake(const struct config *config, const char *from, const char *user);

/* Whether another host could replay each issuer's tokens: check_risks.c. */
void check_shared_names(const struct config *config, struct list *warnings);
void check_print_replay(const struct config *config);
json_t *check_replay_as_json(const struct config *config);

/* Warns if the host's own credential for a cluster is near its end. */
void check_credential(const struct source *source, const struct access *access, struct list *warnings);

/* Fails if the source has `renewToken`, and its token cannot be renewed. Warns about the risks of one that can. */
bool check_renewal(struct error *error, const struct config *config, const struct source *source,
                   const struct access *access, struct list *warnings);

/* Adds a warning or an error about a place in the config. */
void check_warn(struct list *warnings, const struct node *place, const char *format, ...) PRINTF_LIKE(3, 4);

/* Tries a source's servers, prints each step, and returns whether all passed: check_online.c. */
bool check_online(const struct config *config, const struct source *source);

/* Only whether it answers each kind of review that logins send to it, if any. Prints nothing. */
bool check_reviews(struct error *error, const struct config *config, const struct source *source);

/* access_report.c: who can reach which account, and who is denied */

void access_report_print(const struct config *config);

/* Prints one JSON object: the members of `before`, then the report's, then those of `after`. Neither may be empty. */
void access_report_print_json(const struct config *config, json_t *before, json_t *after);

#endif
