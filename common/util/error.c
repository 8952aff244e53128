/* Why something failed, and the trace of a decision. */
#include "common/util/error.h"

void error_set(struct error *error, enum reason reason, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    *error = (struct error){.reason = reason, .detail = xvformat(format, args)};
    va_end(args);
}

void error_compare(struct error *error, const char *expected, const char *actual)
{
    error->expected = expected;
    error->actual = actual;
}

void error_advise(struct error *error, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    error->fix = xvformat(format, args);
    va_end(args);
}

void error_prefix(struct error *error, const char *context)
{
    error->detail = xformat("%s: %s", context, error->detail);
}

const char *error_message(const struct error *error)
{
    const char *text = error->detail;

    if (error->expected)
        text = xformat("%s (expected %s, got %s)", text, error->expected, error->actual);
    if (error->fix)
        text = xformat("%s; %s", text, error->fix);
    return text;
}

void trace_add(struct trace *trace, const char *name, struct error outcome)
{
    if (trace->enabled)
        list_add(&trace->steps, XCOPY((struct step){.name = name, .outcome = outcome}));
}
