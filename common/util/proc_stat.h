/* The line of /proc/PID/stat. */
#ifndef COMMON_UTIL_PROC_STAT_H
#define COMMON_UTIL_PROC_STAT_H

#include <stdbool.h>
#include <stdint.h>

struct proc_stat {
    int64_t pid, parent;
    char name[16];
    char state;
    int64_t terminal, threads;
    int64_t start; /* in ticks since the boot; tells the process from a later one with its pid */
};

/* Allocates nothing, because a caller may read thousands. */
bool proc_stat_parse(const char *line, struct proc_stat *out);

#endif
