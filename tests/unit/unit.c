#include "tests/unit/unit.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_TESTS = 300
};

static struct CMUnitTest tests[MAX_TESTS];
static void (*bodies[MAX_TESTS])(struct error *error);
static size_t test_count;

/* Of the running test. */
static const struct block *mark;
static const char *directory;
static uint64_t seed;

static void start_test(void **state)
{
    void (**body)(struct error *) = *state;

    mark = arena_mark();
    directory = NULL;
    seed = 1;
    (*body)(&(struct error){.detail = "no failure was recorded"});
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status;
    (void)kind;
    (void)place;
    return remove(path);
}

static int end_test(void **state)
{
    (void)state;

    int error = directory ? nftw(directory, remove_entry, 8, FTW_DEPTH | FTW_PHYS) : 0;
    arena_release(mark);
    return error;
}

void test_register(const char *name, void (*body)(struct error *error))
{
    if (test_count == MAX_TESTS)
        abort();
    bodies[test_count] = body;
    tests[test_count] = (struct CMUnitTest){name, start_test, NULL, end_test, &bodies[test_count]};
    test_count++;
}

int main(int argc, char **argv)
{
    umask(022);
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return _cmocka_run_group_tests("common", tests, test_count, NULL, NULL) != 0;
}

void fail_at(const char *file, int line, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    vprint_error(format, args);
    va_end(args);
    print_error("\n");
    _fail(file, line);
    abort();
}

void check_outcome(const char *file, int line, struct error *error, bool succeeded, enum reason reason,
                   const char *words)
{
    enum reason actual = succeeded ? REASON_OK : error->reason;

    if (actual != reason || succeeded != (reason == REASON_OK) || (!succeeded && !strstr(error_message(error), words)))
        fail_at(file, line, "expected %s (%s), got %s (%s)", reason_name(reason), words ? words : "",
                reason_name(actual), error_message(error));
}

const char *repeat(const char *text, size_t times)
{
    struct buffer buffer = {0};

    while (times--)
        buffer_add(&buffer, text, strlen(text));
    return buffer_bytes(&buffer).data;
}

const char *quoted(const char *text)
{
    char *copy = (char *)xformat("%s", text);

    for (char *c = copy; (c = strchr(c, '\''));)
        *c = '"';
    return copy;
}

json_t *object(struct error *error, const char *text)
{
    json_t *value = json_read_object(error, bytes_of(quoted(text)), REASON_MALFORMED, text);

    MUST(value);
    return value;
}

json_t *changed(struct error *error, const char *base, const char *changes)
{
    json_t *out = object(error, base), *members = object(error, changes), *value;
    const char *key;

    json_object_foreach (members, key, value) {
        if (text_is(json_string_value(value), "-"))
            json_object_del(out, key);
        else
            json_object_set(out, key, value);
    }
    return out;
}

const struct node *yaml(struct error *error, const char *text)
{
    return tree_parse(error, "/etc/test/f.yaml", bytes_of(text));
}

const struct config *try_config(struct error *error, const char *text)
{
    const struct node *root = yaml(error, xformat("%s\nversion: 1", text));

    return root ? config_from_tree(error, root) : NULL;
}

const struct config *config_of(struct error *error, const char *text)
{
    const struct config *config = try_config(error, text);

    MUST(config);
    return config;
}

bool identity_from(struct error *error, const struct source *source, const json_t *claims, struct identity *out)
{
    const struct token token = {.claims = claims, .expires = {true, 1}};

    return identity_of_token(error, NO_TRACE, source, &token, 0, out);
}

/* Not under TMPDIR, which need not pass the ownership rule. */
const char *scratch(const char *name)
{
    if (!directory)
        directory = mkdtemp((char *)xformat("/tmp/pam-k8s-oidc-unit.XXXXXX"));
    CHECK(directory, name);
    return xformat("%s/%s", directory, name);
}

const char *write_file(const char *name, const char *text)
{
    const char *path = scratch(name);
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);

    CHECK(fd >= 0 && bytes_write(fd, bytes_of(text)) && close(fd) == 0, path);
    return path;
}

size_t random_below(size_t limit)
{
    seed = seed * 6364136223846793005U + 1442695040888963407U;
    return (size_t)(seed >> 33) % limit;
}

const char *random_text(const char *alphabet, size_t size)
{
    char *text = xalloc(size + 1);

    for (size_t i = 0; i < size; i++)
        text[i] = (char)(alphabet ? alphabet[random_below(strlen(alphabet))] : 1 + (int)random_below(255));
    return text;
}
