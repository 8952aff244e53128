/* The three ways in which `init` learns of a source. Each adds `issuers` or `clusters` to the new config. */
#ifndef CLI_INIT_INIT_H
#define CLI_INIT_INIT_H

#include "cli/init/config_writer.h"

enum {
    INIT_TIMEOUT_MS = 20000 /* an exec plugin's first run can be slow */
};

/* The command's options. Any may be NULL. */
struct init_request {
    const char *kubeconfig, *context, *issuer, *from, *audience;
    const char *ca; /* the content of --ca-file */
};

bool init_cluster(struct config_writer *writer, const struct init_request *request);
bool init_issuer(struct config_writer *writer, const struct init_request *request);
bool init_from(struct config_writer *writer, const struct init_request *request);

#endif
