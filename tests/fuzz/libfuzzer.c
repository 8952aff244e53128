/* libFuzzer's entry point. FUZZ_TARGET names the target. */
#include <stdio.h>
#include <stdlib.h>

#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

void violated(const char *file, int line, const char *what)
{
    faults_stop();
    fprintf(stderr, "%s:%d: violated: %s\n", file, line, what);
    abort();
}

static const struct target *chosen_target(void)
{
    for (const struct target *target = targets; target->name; target++)
        if (text_is(target->name, getenv("FUZZ_TARGET")))
            return target;
    violated(__FILE__, __LINE__, "FUZZ_TARGET names no target");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct target *target = chosen_target();
    const struct bytes input = {(const char *)data, size};
    const struct result plain = run_plain(target, input);

    /* A hash of the input chooses the allocation that fails, so the corpus can be ordinary files. */
    uint64_t choice = hash_bytes(1, input) >> 16;
    if (plain.allocations)
        run_faulty(target, input, &plain, (struct fault){1 + choice / 2 % plain.allocations, choice % 2});
    return 0;
}
