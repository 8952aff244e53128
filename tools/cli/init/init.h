/* The three ways in which `init` learns of a source. Each adds `issuers` or `clusters` to the page. */
#ifndef TOOLS_CLI_INIT_INIT_H
#define TOOLS_CLI_INIT_INIT_H

#include "tools/cli/init/page.h"

/* The command's options. Any may be NULL. */
struct init_request {
    const char *kubeconfig, *context, *issuer, *from, *audience;
    const char *ca; /* the content of --ca-file */
};

bool init_cluster(struct page *page, const struct init_request *request);
bool init_issuer(struct page *page, const struct init_request *request);
bool init_from(struct page *page, const struct init_request *request);

#endif
