/* The confinement of the token reader. */
#ifndef HOST_DECISION_SANDBOX_H
#define HOST_DECISION_SANDBOX_H

#include <stdbool.h>

/* The parts that the kernel has granted. The reader needs at least one. */
enum sandbox {
    SANDBOX_NO_ROOT = 1, /* it is not root, and has no capabilities */
    SANDBOX_SECCOMP = 2, /* it can only get memory, read the clock, write to standard output and exit */
};

/* Confines this process for good. `output` becomes its standard output, and its only open file. */
unsigned sandbox_enter(int output);

/* What sandbox_enter() gives on this host, found by trying it in a child. */
unsigned sandbox_probe(void);

#endif
