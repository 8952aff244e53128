/* What `refresh --metrics` writes, in Prometheus's text format. doc/monitoring.md lists the metrics. */
#ifndef CLI_ADMIN_METRICS_H
#define CLI_ADMIN_METRICS_H

#include "host/config/config.h"

/* All zeroes is failure, so a process that was killed counts as one. */
struct source_outcome {
    bool up, renewal_ok;
};

/* `config` is NULL if it could not be loaded. Otherwise `outcomes` has one entry for each of its sources. */
bool metrics_write(struct error *error, const char *path, const struct config *config,
                   const struct source_outcome *outcomes, bool success);

#endif
