/* The steps of a decision, for `explain` and for the module's `debug`. */
#ifndef COMMON_UTIL_TRACE_H
#define COMMON_UTIL_TRACE_H

#include "common/util/error.h"
#include "common/util/list.h"

struct step {
    const char *name;
    struct error outcome; /* its reason is REASON_OK if the step passed */
};

struct trace {
    bool enabled;        /* else no step is kept */
    const char *current; /* the name of the step under way, for when it fails */
    struct list steps;   /* of struct step */
};

void trace_add(struct trace *trace, const char *name, struct error outcome);

/* Adds a step that passed. The arguments are evaluated only if the trace is enabled. */
#define TRACE(trace, name, ...)                                                                                        \
    ((trace)->enabled ? trace_add(trace, name, (struct error){REASON_OK, xformat(__VA_ARGS__)}) : (void)0)

#endif
