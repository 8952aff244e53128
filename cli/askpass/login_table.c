#include "cli/askpass/login_table.h"

#include <openssl/crypto.h>
#include <search.h>
#include <stdlib.h>

struct kept_login {
    struct bytes key, login;
    struct kept_login *next;
};

static void *tree;
static struct kept_login *entries;
static size_t count, count_after_sweep;

struct bytes kept_copy(struct bytes bytes)
{
    char *copy = calloc(1, bytes.size + 1);

    if (!copy)
        out_of_memory();
    return (struct bytes){memcpy(copy, bytes.data, bytes.size), bytes.size};
}

void kept_free(struct bytes bytes)
{
    if (bytes.data)
        OPENSSL_cleanse((void *)bytes.data, bytes.size);
    free((void *)bytes.data);
}

static int compare(const void *a, const void *b)
{
    return strcmp(((const struct kept_login *)a)->key.data, ((const struct kept_login *)b)->key.data);
}

static struct kept_login *find(const char *key)
{
    struct kept_login **found = tfind(&(struct kept_login){bytes_of(key)}, &tree, compare);

    return found ? *found : NULL;
}

static void sweep(bool all)
{
    for (struct kept_login **link = &entries, *entry; (entry = *link);) {
        if (!all && !login_is_over(entry->key.data)) {
            link = &entry->next;
            continue;
        }
        *link = entry->next;
        tdelete(entry, &tree, compare);
        kept_free(entry->key);
        kept_free(entry->login);
        free(entry);
        count--;
    }
    count_after_sweep = count;
}

bool kept_find_login(const char *key, struct login *out)
{
    const struct kept_login *entry = find(key);

    if (!entry)
        return false;

    const char *copy = memcpy(xalloc(entry->login.size + 1), entry->login.data, entry->login.size);
    return login_decode((struct bytes){copy, entry->login.size}, out);
}

static struct kept_login *add(const char *key)
{
    /* A sweep looks at every process. Doing it only when their number has doubled keeps the cost linear. */
    if (count > 2 * count_after_sweep)
        sweep(false);

    struct kept_login *entry = malloc(sizeof(*entry));
    if (!entry)
        out_of_memory();
    *entry = (struct kept_login){kept_copy(bytes_of(key)), .next = entries};
    entries = entry;
    count++;
    if (!tsearch(entry, &tree, compare))
        out_of_memory();
    return entry;
}

void kept_save_login(const char *key, const struct login *login)
{
    struct kept_login *entry = find(key);

    if (!entry)
        entry = add(key);
    kept_free(entry->login);
    entry->login = kept_copy(login_encode(login));
}

void kept_forget_logins(void)
{
    sweep(true);
}
