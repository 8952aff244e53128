/* The token reader: a sandboxed child that parses a token which has not verified, so that root need not. */
#include "host/decision/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/audit.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/nolibs/ascii.h"
#include "common/nolibs/portable.h"
#include "common/util/bytes.h"
#include "common/util/privileges.h"
#include "common/util/text.h"
#include "common/util/worker.h"
#include "host/policy/policy.h"

#define READER_NAME "the token reader"

enum {
    STEP_STRINGS = 6 /* a step is sent as its name, reason, detail, expected, actual and fix */
};

/* A system call's number means another call in another architecture's table, so the filter allows only ours. */
#if defined(__x86_64__) && !defined(__ILP32__)
#define OUR_ARCH AUDIT_ARCH_X86_64
#elif defined(__aarch64__) && defined(__AARCH64EL__)
#define OUR_ARCH AUDIT_ARCH_AARCH64
#elif defined(__powerpc64__) && defined(__LITTLE_ENDIAN__)
#define OUR_ARCH AUDIT_ARCH_PPC64LE
#elif defined(__s390x__)
#define OUR_ARCH AUDIT_ARCH_S390X
#elif defined(__riscv) && defined(__LP64__)
#define OUR_ARCH AUDIT_ARCH_RISCV64
#endif

#define LOAD(member) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, member))
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, action)
#define ALLOW(call) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##call, 0, 1), RETURN(SECCOMP_RET_ALLOW)

/* The sandbox */

/* Any other call fails with EPERM, and does not kill. libc tries some, such as opening the time zone, and goes on. */
static bool filter_system_calls(void)
{
#ifdef OUR_ARCH
    struct sock_filter filter[] = {
        LOAD(arch),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, OUR_ARCH, 1, 0),
        RETURN(SECCOMP_RET_KILL_PROCESS),
        LOAD(nr),
        ALLOW(brk),
        ALLOW(mmap),
        ALLOW(munmap),
        ALLOW(clock_gettime),
        ALLOW(write),
        ALLOW(exit_group),
        RETURN(SECCOMP_RET_ERRNO | EPERM),
    };

    return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){.len = COUNT(filter), .filter = filter}, 0,
                 0) == 0;
#else
    return false;
#endif
}

/*
 * A change of user drops the capabilities too. But a container may forbid that change, and a user other than root may
 * have capabilities.
 */
static bool drop_capabilities(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3, .pid = 0};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};

    return syscall(SYS_capset, &header, none) == 0;
}

/*
 * Confines this process for good. `output` becomes its standard output, and its only open file. Returns the parts of
 * enum sandbox that are in force.
 */
static unsigned sandbox_enter(int output)
{
    bool changed_user = privileges_drop_root();
    unsigned parts = 0;

    if (dup2(output, STDOUT_FILENO) < 0)
        _exit(0);
    if (!drop_capabilities())
        return 0;
    close(STDIN_FILENO);
    closefrom(STDERR_FILENO);
    if (changed_user)
        parts |= SANDBOX_NO_ROOT;
    if (filter_system_calls())
        parts |= SANDBOX_SECCOMP;
    return parts;
}

unsigned sandbox_probe(void)
{
    pid_t pid = fork();
    int status;

    if (pid == 0)
        _exit((int)sandbox_enter(STDOUT_FILENO));
    if (pid < 0 || waitpid(pid, &status, 0) != pid || !WIFEXITED(status))
        return 0;
    return (unsigned)WEXITSTATUS(status);
}

/* In the reader */

static void pack_step(struct list *strings, const char *name, const struct error *outcome)
{
    const char *const texts[STEP_STRINGS] = {
        name, reason_name(outcome->reason), outcome->detail, outcome->expected, outcome->actual, outcome->fix};

    for (size_t i = 0; i < STEP_STRINGS; i++)
        list_add(strings, texts[i] ? texts[i] : "");
}

static bool read_token(struct error *error, struct trace *trace, const struct config *config, const char *text,
                       struct frame *hint)
{
    const struct source *source = NULL;
    struct identity identity;
    struct token token;
    bool routed = route_token(error, trace, config, text, &token, &source);
    const struct token_summary summary = token_summarize(&token, clock_wall_ms() / 1000);

    if (source)
        hint->field[HINT_SOURCE] = bytes_of(source->name);
    hint->field[HINT_ALGORITHM] = bytes_of(token.jws.algorithm);
    hint->field[HINT_KEY_ID] = bytes_of(token.jws.key_id);
    for (unsigned i = 0; i < SUMMARY_CLAIMS; i++)
        hint->field[HINT_SUMMARY + i] = bytes_of(summary.claims[i]);
    frame_set_flag(hint, HINT_EXPIRED, summary.expired);
    frame_set_flag(hint, HINT_LOOKS_WHOLE, jws_looks_whole(&token.jws));
    if (!routed)
        return false;
    if (!source_uses_review(source))
        return true;
    /* A token goes to a cluster for review only after the token has passed every check that can be made here. */
    return identity_of_token(error, trace, source, &token, clock_wall_ms() / 1000, &identity);
}

struct frame reader_reply(const struct config *config, const char *token, bool traces, bool is_confined)
{
    struct trace trace = {.enabled = traces, .current = "token"};
    struct list steps = {0}, refusal = {0};
    struct frame hint = {0};
    struct error error;

    if (!is_confined) {
        error_set(&error, REASON_UNAVAILABLE, "the token reader can neither give up root nor use seccomp");
        error_advise(&error, "grant CAP_SETUID and CAP_SETGID");
        pack_step(&refusal, trace.current, &error);
    } else if (!read_token(&error, &trace, config, token, &hint)) {
        pack_step(&refusal, trace.current, &error);
    }
    FOR_EACH (const struct step *step, &trace.steps)
        pack_step(&steps, step->name, &step->outcome);
    hint.field[HINT_STEPS] = bytes_pack(&steps);
    hint.field[HINT_REFUSAL] = bytes_pack(&refusal);
    return hint;
}

/* In its parent */

bool reader_start(struct error *error, const struct config *config, const char *token, bool traces,
                  struct deadline deadline, struct subprocess *reader)
{
    if (!worker_fork(error, READER_NAME, deadline.end_ms, reader))
        return false;
    if (reader->pid != 0)
        return true;
    alarm((unsigned)(deadline.timeout_ms / 1000 + 1)); /* in case its parent is killed */

    bool is_confined = sandbox_enter(reader->fd) != 0;
    const struct frame hint = reader_reply(config, token, traces, is_confined);
    _exit(bytes_write(STDOUT_FILENO, frame_bytes(&hint)) ? 0 : 1);
}

/* `strings` has STEP_STRINGS members from `first` on. A reason that is unknown counts as `unavailable`. */
static struct step unpack_step(const struct list *strings, size_t first)
{
    const char *const *text = (const char *const *)strings->at + first;
    struct step step = {.name = text[0], .outcome = {.reason = reason_by_name(text[1]), .detail = text[2]}};

    if (*text[5])
        step.outcome.fix = text[5];
    if (*text[3])
        error_compare(&step.outcome, text[3], text[4]);
    return step;
}

static bool unpack_hint(struct error *error, const struct config *config, const struct frame *frame,
                        struct trace *trace, struct hint *out)
{
    const struct list steps = bytes_unpack(frame->field[HINT_STEPS]);
    const struct list refusal = bytes_unpack(frame->field[HINT_REFUSAL]);
    const char *source = frame->field[HINT_SOURCE].data;

    out->source = source ? config_source(config, source) : NULL;
    out->algorithm = frame->field[HINT_ALGORITHM].data;
    out->key_id = frame->field[HINT_KEY_ID].data;
    for (unsigned i = 0; i < SUMMARY_CLAIMS; i++)
        out->summary.claims[i] = frame->field[HINT_SUMMARY + i].data;
    out->summary.expired = frame->field[HINT_EXPIRED].data;
    out->looks_whole = frame->field[HINT_LOOKS_WHOLE].data;
    for (size_t i = 0; i + STEP_STRINGS <= steps.count; i += STEP_STRINGS) {
        const struct step step = unpack_step(&steps, i);

        trace_add(trace, step.name, step.outcome);
    }

    if (refusal.count == 0 && out->source && out->algorithm && list_has(&out->source->algorithms, out->algorithm))
        return true;
    if (refusal.count != STEP_STRINGS || unpack_step(&refusal, 0).outcome.reason == REASON_OK)
        return FAIL(error, REASON_UNAVAILABLE, "the token reader's reply makes no sense");
    trace->current = refusal.at[0];
    *error = unpack_step(&refusal, 0).outcome;
    return false;
}

bool reader_finish(struct error *error, const struct config *config, struct subprocess *reader, struct trace *trace,
                   struct hint *out)
{
    struct frame frame;

    if (!worker_collect(error, READER_NAME, reader, NULL, &frame))
        return false;
    return unpack_hint(error, config, &frame, trace, out);
}
