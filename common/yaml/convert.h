#ifndef COMMON_YAML_CONVERT_H
#define COMMON_YAML_CONVERT_H

#include "common/base/json.h"
#include "common/yaml/tree.h"

/* The node as JSON that the job owns, for passing on to another program; or NULL. */
json_t *tree_to_json(struct job *job, const struct node *node);

#endif
