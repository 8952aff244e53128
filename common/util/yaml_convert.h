#ifndef COMMON_UTIL_YAML_CONVERT_H
#define COMMON_UTIL_YAML_CONVERT_H

#include "common/util/json.h"
#include "common/util/yaml_tree.h"

/* The node as JSON, for passing on to another program. */
json_t *tree_to_json(const struct node *node);

#endif
