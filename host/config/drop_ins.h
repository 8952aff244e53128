/* Which files are the drop-ins of a config. */
#ifndef HOST_CONFIG_DROP_INS_H
#define HOST_CONFIG_DROP_INS_H

#include "common/util/error.h"
#include "common/util/list.h"

/* NAME.d for NAME.yaml, NAME.yml, NAME.json or NAME. */
const char *drop_ins_directory(const char *config_path);

/* False too for a link that leads nowhere, or a directory that cannot be looked at: either may hide a ban. */
bool drop_ins_are_absent(const char *directory);

/* Fails if the config is a link, and its target has drop-ins that are not its own. */
bool drop_ins_check_link(struct error *error, const char *config_path);

/* Adds their paths to an empty list, in name order. Fails for a file that may be meant as one, but has another name. */
bool drop_ins_list(struct error *error, const char *directory, struct list *out);

#endif
