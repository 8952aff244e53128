/* The line of /proc/PID/stat. */
#include "common/util/proc_stat.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* As proc(5) numbers them. */
enum stat_column {
    STATE = 3,
    PARENT = 4,
    TERMINAL = 7,
    THREADS = 20,
    START = 22,
};

/* `state` points at the space before the column STATE. */
static int64_t read_column(const char *state, enum stat_column column)
{
    for (enum stat_column at = STATE; state && at < column; at++)
        state = strchr(state + 1, ' ');
    if (!state)
        return 0;
    return strtoll(state, NULL, 10);
}

bool proc_stat_parse(const char *line, struct proc_stat *out)
{
    /* The name is the process's own choice, and may hold spaces and brackets. */
    const char *before_name = strchr(line, '('), *after_name = strrchr(line, ')');

    if (!before_name || !after_name || after_name < before_name || after_name[1] != ' ')
        return false;

    const char *state = after_name + 1;
    *out = (struct proc_stat){
        .pid = strtoll(line, NULL, 10),
        .parent = read_column(state, PARENT),
        .state = state[1],
        .terminal = read_column(state, TERMINAL),
        .threads = read_column(state, THREADS),
        .start = read_column(state, START),
    };
    snprintf(out->name, sizeof(out->name), "%.*s", (int)(after_name - before_name - 1), before_name + 1);
    return true;
}
