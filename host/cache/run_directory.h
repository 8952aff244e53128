/* Root's directory for what lasts until the next boot, and its locks. */
#ifndef HOST_CACHE_RUN_DIRECTORY_H
#define HOST_CACHE_RUN_DIRECTORY_H

#include <stdint.h>

#include "common/util/error.h"

#define RUN_DIRECTORY "/run/pam-k8s-oidc"

/* Opens RUN_DIRECTORY or a directory directly in it, or returns -1. A missing directory is made, with the mode 0700. */
int run_directory_open(struct error *error, const char *path);

/* Locks an open file or directory until it is closed. Gives up after `wait_ms`, because the holder may be frozen. */
bool run_directory_lock(int fd, int64_t wait_ms);

/* Makes a file in RUN_DIRECTORY that only root can open, and locks it. Returns its descriptor, or -1. */
int run_directory_lock_file(struct error *error, const char *name, int64_t wait_ms);

#endif
