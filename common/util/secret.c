/* Guesses which words of a message are secrets, and hides those words. */
#include "common/util/secret.h"

#include <string.h>
#include <sys/stat.h>

#include "common/util/bytes.h"
#include "common/util/text.h"

#define HIDDEN "[hidden]"
#define WORD_ENDS SPACES "\"',;(){}"

enum {
    MIN_RUN_BYTES = 16,
    MIN_MIXED_BYTES = 24,
    MIN_SYLLABLE_BYTES = 3,
    MIN_UUID_BYTES = 32,
};

static size_t count_of(const char *text, size_t size, const char *bytes)
{
    size_t count = 0;

    for (size_t i = 0; i < size; i++)
        count += strchr(bytes, text[i]) != NULL;
    return count;
}

/* How many bytes are in runs of small letters, as most of "k8sProductionAdmins" is. */
static size_t count_in_words(const char *text, size_t size)
{
    size_t count = 0;

    for (size_t at = 0, run; at < size; at += run ? run : 1) {
        run = strspn(text + at, LOWER);
        if (run >= MIN_SYLLABLE_BYTES)
            count += run;
    }
    return count;
}

/* Random letters and digits come in long runs, with digits or many capitals. */
static bool starts_random(const char *text)
{
    size_t size = strspn(text, LOWER UPPER DIGITS "+=");

    if (text_after(text, "eyJ") || strspn(text, DIGITS "abcdefABCDEF-") >= MIN_UUID_BYTES)
        return true;
    if (size < MIN_RUN_BYTES)
        return false;

    size_t capitals = count_of(text, size, UPPER);
    if (count_of(text, size, DIGITS) == 0 && capitals * 3 < size)
        return false;
    return capitals == 0 || count_in_words(text, size) * 3 < size * 2;
}

/* The client secrets of Google and Entra ID have punctuation too. Unlike a name, they are full of both cases. */
static bool is_mixed(const char *text, size_t size)
{
    if (size < MIN_MIXED_BYTES)
        return false;
    if (count_of(text, size, UPPER) * 5 < size || count_of(text, size, LOWER) * 5 < size)
        return false;
    return count_in_words(text, size) * 5 < size * 2;
}

static bool looks_random(const char *word)
{
    size_t size;

    for (const char *at = word; *at; at += size ? size : 1) {
        size = strspn(at, LOWER UPPER DIGITS "+=");
        if (starts_random(at))
            return true;
    }
    for (const char *at = word; *at; at += size ? size : 1) {
        size = strspn(at, LOWER UPPER DIGITS "-_.~");
        if (is_mixed(at, size))
            return true;
    }
    return false;
}

bool secret_is_in_url(const char *url)
{
    const char *scheme_end = strstr(url, "://"), *at = strrchr(url, '@');

    return scheme_end && at && at > scheme_end && memchr(scheme_end + 1, ':', (size_t)(at - scheme_end));
}

const char *secret_hide(const char *text)
{
    struct buffer out = {0};

    while (*text) {
        size_t size = strcspn(text, WORD_ENDS), gap = strspn(text + size, WORD_ENDS);
        const char *word = text_slice(text, size);

        if (looks_random(word) || secret_is_in_url(word))
            word = HIDDEN;
        buffer_add(&out, word, strlen(word));
        buffer_add(&out, text + size, gap);
        text += size + gap;
    }
    return buffer_bytes(&out).data;
}

const char *secret_hide_in_path(const char *path)
{
    const char *rest = path;
    struct stat status;

    for (const char *slash; (slash = strchr(rest, '/')); rest = slash + 1)
        if (lstat(text_slice(path, (size_t)(slash + 1 - path)), &status) != 0)
            break;
    if (lstat(path, &status) == 0 || text_is(secret_hide(rest), rest))
        return path;
    return xformat("%.*s" HIDDEN, (int)(rest - path), path);
}
