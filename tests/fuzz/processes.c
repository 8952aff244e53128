/*
 * Stands in for other processes, by the options in outside.wrap. A fuzzer sees no coverage in a child, so the token
 * reader's own code runs in this process.
 */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "host/decision/reader.h"
#include "tests/fuzz/fuzz.h"

bool fake_reader_start(struct error *error, const struct config *config, const char *token, bool traces,
                       struct deadline deadline, struct subprocess *reader) WRAPS(reader_start);
int fake_start(struct subprocess *process, char *const *arguments, char *const *environment)
    WRAPS(subprocess_start_isolated);
const char *fake_collect(struct subprocess *process, struct bytes input, struct subprocess_failure *failure)
    WRAPS(subprocess_collect);

static struct bytes next_output;

void processes_will_print(struct bytes output)
{
    next_output = output;
}

bool fake_reader_start(struct error *error, const struct config *config, const char *token, bool traces,
                       struct deadline deadline, struct subprocess *reader)
{
    (void)error;
    (void)deadline;
    *reader = (struct subprocess){.fd = -1};
    if (next_output.data)
        return true;

    const struct frame hint = reader_reply(config, token, traces, true);
    next_output = frame_bytes(&hint);
    return true;
}

int fake_start(struct subprocess *process, char *const *arguments, char *const *environment)
{
    (void)arguments;
    (void)environment;
    process->fd = -1;
    return 0;
}

const char *fake_collect(struct subprocess *process, struct bytes input, struct subprocess_failure *failure)
{
    (void)input;
    (void)failure;
    process->output = calloc(1, next_output.size + 1);
    EXPECT(process->output && next_output.data);
    memcpy(process->output, next_output.data, next_output.size);
    process->size = next_output.size;
    next_output = bytes_of(NULL);
    if (process->watch)
        process->watch(process);
    return NULL;
}
