#include "common/util/trace.h"

void trace_add(struct trace *trace, const char *name, struct error outcome)
{
    if (trace->enabled)
        list_add(&trace->steps, XCOPY((struct step){name, outcome}));
}
