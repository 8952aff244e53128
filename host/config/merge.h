/* From a config and its drop-ins to one tree. Each node keeps its own file and line. */
#ifndef HOST_CONFIG_MERGE_H
#define HOST_CONFIG_MERGE_H

#include "common/util/yaml_tree.h"
#include "host/config/files.h"

/* `files` is from config_files_read(). Lists and maps add up, and anything that two files set is an error. */
const struct node *merge_files(struct error *error, const struct list *files);

#endif
