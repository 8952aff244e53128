/* How `run` answers the prompts of its command. No login waits for another's token, unless it would be the same. */
#ifndef CLI_ASKPASS_SERVER_H
#define CLI_ASKPASS_SERVER_H

#include "cli/askpass/channel.h"
#include "cli/tokens/token_source.h"

struct server_settings {
    struct channel channel;
    struct list profiles;
    struct list hosts;       /* patterns that a host must fit too, unless it is empty */
    bool first_host_only;    /* the first host that asks, but for a jump host, becomes the only member of `hosts` */
    struct obtained initial; /* from the first profile, or all zeroes */
};

/* Returns when the command has ended. */
void server_run(const struct server_settings *given);

#endif
