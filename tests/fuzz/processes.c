/*
 * Stands in for other processes, by the options in outside.wrap. A fuzzer sees no coverage in a child, so the token
 * reader's own code runs in this process, up to the point where it writes its frame.
 */
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "host/decision/reader.h"
#include "host/decision/sandbox.h"
#include "tests/fuzz/fuzz.h"

typedef bool reader_starter(struct error *error, const struct config *config, const char *token, bool traces,
                            struct deadline deadline, struct subprocess *reader);

reader_starter real_reader_start REAL(reader_start);
reader_starter fake_reader_start WRAPS(reader_start);
int fake_pipe(int ends[2], int flags) WRAPS(pipe2);
pid_t fake_fork(void) WRAPS(fork);
unsigned fake_alarm(unsigned seconds) WRAPS(alarm);
unsigned fake_sandbox(int fd) WRAPS(sandbox_enter);
bool fake_write(int fd, struct bytes bytes) WRAPS(bytes_write);
int fake_start(struct subprocess *process, char *const *arguments, char *const *environment)
    WRAPS(subprocess_start_isolated);
const char *fake_collect(struct subprocess *process, struct bytes input, struct subprocess_failure *room)
    WRAPS(subprocess_collect);

static struct bytes next_output;
static jmp_buf reader_done;

void processes_will_print(struct bytes output)
{
    next_output = output;
}

bool fake_reader_start(struct error *error, const struct config *config, const char *token, bool traces,
                       struct deadline deadline, struct subprocess *reader)
{
    *reader = (struct subprocess){.fd = -1};
    if (next_output.data)
        return true;
    if (setjmp(reader_done) == 0)
        return real_reader_start(error, config, token, traces, deadline, reader);
    return true;
}

int fake_pipe(int ends[2], int flags)
{
    (void)flags;
    ends[0] = ends[1] = -1;
    return 0;
}

pid_t fake_fork(void)
{
    return 0;
}

unsigned fake_alarm(unsigned seconds)
{
    (void)seconds;
    return 0;
}

unsigned fake_sandbox(int fd)
{
    (void)fd;
    return SANDBOX_NO_ROOT | SANDBOX_SECCOMP;
}

bool fake_write(int fd, struct bytes bytes)
{
    EXPECT(fd == STDOUT_FILENO);
    next_output = bytes;
    longjmp(reader_done, 1);
}

int fake_start(struct subprocess *process, char *const *arguments, char *const *environment)
{
    (void)arguments;
    (void)environment;
    process->fd = -1;
    return 0;
}

const char *fake_collect(struct subprocess *process, struct bytes input, struct subprocess_failure *room)
{
    (void)input;
    (void)room;
    process->output = calloc(1, next_output.size + 1);
    EXPECT(process->output && next_output.data);
    memcpy(process->output, next_output.data, next_output.size);
    process->size = next_output.size;
    next_output = bytes_of(NULL);
    if (process->watch)
        process->watch(process);
    return NULL;
}
