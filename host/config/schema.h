/* Private to config/: the tables of the file format, and the checks that they call. */
#ifndef HOST_CONFIG_SCHEMA_H
#define HOST_CONFIG_SCHEMA_H

#include "common/util/yaml_schema.h"
#include "common/util/yaml_tree.h"
#include "host/config/config.h"

extern const struct schema config_schema, deny_rule_schema;

/* For a FIELD_CUSTOM that is a map of claim rules. */
bool read_rules(struct error *error, const char *key, const struct node *value, void *out);

/* Checks within one entry: entries.c. They also fill in the defaults that depend on other keys. */
bool finish_issuer(struct error *error, void *object);
bool finish_cluster(struct error *error, void *object);
bool finish_binding(struct error *error, void *object);
bool finish_role(struct error *error, void *object);

/* Checks across entries: resolve.c. */
bool finish_config(struct error *error, struct config *config);

/* Checks which clients one issuer has, and then the clients of all sources, after ${hostname}: bound_client.c. */
bool finish_clients(struct error *error, struct source *issuer);
bool resolve_clients(struct error *error, const struct config *config);

/* Fails if anyone in the world could get a token that satisfies the binding: shared_issuers.c. */
bool shared_issuer_check(struct error *error, const struct source *source, const struct binding *binding);

/*
 * Makes one tree from the result of config_files_read(): config.c. Each node keeps its own file and line. Lists and
 * maps add up, and anything else that two files set is an error.
 */
const struct node *merge_files(struct error *error, const struct list *files);

#endif
