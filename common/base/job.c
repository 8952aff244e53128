#include "common/base/job.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/clock.h"

/* Each block is a malloc of its own, so that sanitizers see the end of every object. */
struct block {
    struct block *next;
    uint32_t size;
    bool deferred; /* holds a struct deferred */
    max_align_t data[];
};

struct deferred {
    void (*release)(void *);
    void *object;
};

void job_start(struct job *job)
{
    *job = (struct job){.failure.detail = "", .helper = HELPER_PATH, .lease = -1};
}

void job_finish(struct job *job)
{
    while (job->blocks) {
        struct block *block = job->blocks;

        job->blocks = block->next;
        if (block->deferred) {
            const struct deferred *deferred = (void *)block->data;

            deferred->release(deferred->object);
        }
        explicit_bzero(block->data, block->size);
        free(block);
    }
}

void job_starve(struct job *job)
{
    job->starved = true;
    job->reason = REASON_UNAVAILABLE;
    job->failure = (struct finding){.detail = "out of memory"};
}

void *job_alloc(struct job *job, size_t size)
{
    struct block *block = size <= INT32_MAX && !job->starved ? calloc(1, sizeof(*block) + size) : NULL;

    if (!block) {
        job_starve(job);
        return NULL;
    }
    block->size = (uint32_t)size;
    block->next = job->blocks;
    job->blocks = block;
    return block->data;
}

bool job_defer(struct job *job, void (*release)(void *), void *object)
{
    struct deferred *deferred = job_alloc(job, sizeof(*deferred));

    if (!deferred) {
        release(object);
        return false;
    }
    *deferred = (struct deferred){release, object};
    job->blocks->deferred = true;
    return true;
}

const char *job_vformat(struct job *job, const char *format, va_list args)
{
    va_list again;

    va_copy(again, args);
    int length = vsnprintf(NULL, 0, format, args);
    char *text = length < 0 ? NULL : job_alloc(job, (size_t)length + 1);
    bool ok = text && vsnprintf(text, (size_t)length + 1, format, again) == length;
    va_end(again);

    if (!ok)
        job_starve(job);
    return ok ? text : "";
}

const char *job_format(struct job *job, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    const char *text = job_vformat(job, format, args);
    va_end(args);
    return text;
}

void job_set_timeout(struct job *job, int64_t timeout_ms)
{
    job->timeout_ms = timeout_ms;
    job->deadline_ms = clock_steady_ms() + timeout_ms;
}

void job_fail(struct job *job, enum reason reason, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    const char *detail = job_vformat(job, format, args);
    va_end(args);

    if (job->starved)
        return;
    job->reason = reason;
    job->failure = (struct finding){.detail = detail};
    job->local_fault = false;
}

void job_compare(struct job *job, const char *expected, const char *actual)
{
    job->failure.expected = expected;
    job->failure.actual = actual;
}

void job_advise(struct job *job, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    job->failure.fix = job_vformat(job, format, args);
    va_end(args);
}

void job_prefix(struct job *job, const char *context)
{
    job->failure.detail = job_format(job, "%s: %s", context, job->failure.detail);
}

enum reason job_outcome(struct job *job, bool succeeded)
{
    if (job->starved)
        job_starve(job); /* the messages since then are empty */
    return succeeded && !job->starved ? REASON_OK : job->reason;
}

const char *job_message(struct job *job)
{
    return finding_message(job, &job->failure);
}

const char *finding_message(struct job *job, const struct finding *finding)
{
    const struct finding failure = *finding; /* starving the job would change job->failure */
    const char *text = failure.detail;

    if (failure.expected)
        text = job_format(job, "%s (expected %s, got %s)", text, failure.expected, failure.actual);
    if (failure.fix)
        text = job_format(job, "%s; %s", text, failure.fix);
    return job->starved ? "out of memory" : text;
}

void job_trace(struct job *job, const struct finding *finding)
{
    struct finding *copy = job->tracing ? job_alloc(job, sizeof(*copy)) : NULL;

    if (!copy)
        return;
    *copy = *finding;
    copy->next = NULL;
    *(job->trace_end ? &job->trace_end->next : &job->trace) = copy;
    job->trace_end = copy;
}
