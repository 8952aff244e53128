/* What `refresh` and `check` do for ownAccount's `create`. */
#include "tools/cli/check.h"

bool cli_refresh_new_accounts(struct error *error, const struct config *config)
{
    (void)error;
    (void)config;
    return true;
}

void check_new_accounts(const struct config *config, struct list *warnings)
{
    (void)config;
    (void)warnings;
}
