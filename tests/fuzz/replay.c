/*
 * Replays the corpus, as one cmocka test for each input. An input's name starts with the reason that it must get and
 * a dot, so the corpus cannot quietly stop reaching the code.
 */
#include <fcntl.h>
#include <glob.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/nolibs/bounds.h"
#include "tests/fuzz/fuzz.h"

#include <cmocka.h>

struct sample {
    const struct target *target;
    const char *name;
    struct bytes input;
};

void violated(const char *file, int line, const char *what)
{
    fail_msg("%s:%d: violated: %s", file, line, what);
    abort();
}

static void replay(void **state)
{
    const struct sample *sample = *state;
    const char *reason = reason_name(run_target(sample->target, sample->input));
    const char *rest = text_after(sample->name, reason);

    if (!rest || *rest != '.')
        fail_msg("the reason is %s", reason);
}

static bool read_input(struct error *error, const char *path, struct bytes *out)
{
    int fd = open(path, O_RDONLY);
    bool ok = fd >= 0 && bytes_read(fd, MAX_FILE_BYTES, out);

    if (fd >= 0)
        close(fd);
    return ok || FAIL(error, REASON_CONFIG, "cannot read %s", path);
}

static bool add_samples(struct error *error, const struct target *target, struct buffer *tests)
{
    const char *top = getenv("top_srcdir");
    const char *pattern = xformat("%s/tests/fuzz/corpus/%s/*", top ? top : ".", target->name);
    glob_t found;

    if (glob(pattern, 0, NULL, &found) != 0)
        return FAIL(error, REASON_CONFIG, "nothing matches %s", pattern);

    bool ok = true;
    for (size_t i = 0; ok && i < found.gl_pathc; i++) {
        struct sample *sample = xalloc(sizeof(*sample));
        const char *name = xformat("%s", strrchr(found.gl_pathv[i], '/') + 1);
        const struct CMUnitTest test = {xformat("%s/%s", target->name, name), replay, .initial_state = sample};

        *sample = (struct sample){target, name};
        ok = read_input(error, found.gl_pathv[i], &sample->input);
        buffer_add(tests, &test, sizeof(test));
    }
    globfree(&found);
    return ok;
}

int main(void)
{
    struct buffer tests = {0};
    struct error error;
    bool ok = true;

    for (const struct target *target = targets; ok && target->name; target++)
        ok = add_samples(&error, target, &tests);
    if (!ok)
        print_error("%s\n", error_message(&error));
    ok = ok &&
         _cmocka_run_group_tests("corpus", (void *)tests.data, tests.size / sizeof(struct CMUnitTest), NULL, NULL) == 0;
    return !ok;
}
