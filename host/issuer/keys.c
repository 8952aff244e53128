/* Verifying a signature with a source's keys: from its file, from the cache, or fetched. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "common/util/file.h"
#include "host/cache/entry.h"
#include "host/issuer/issuer.h"

/*
 * A backoff is a note in the cache that stops further fetches for BACKOFF_MS. After a fetch that an unknown key caused,
 * the note is REFETCHED. After a fetch that failed, the note is the error.
 */
#define REFETCHED "refetched"

enum {
    BACKOFF_MS = 10 * 1000
};

/* One source's entry in the cache. */
struct key_cache {
    const struct cache_settings *settings;
    bool rbac_may_follow; /* the login may need time to ask RBAC afterwards */
    struct origin origin;
    struct cache_entry entry;
};

/* What the cache says about one token. */
struct lookup {
    bool has_keys; /* the cache has keys that may still be used */
    bool fresh;    /* the keys are within their ttl */
    bool verified;
    struct error mismatch; /* why those keys did not verify the token */
    const char *backoff;   /* the text of a backoff that is still in force; or NULL */
    const char *outage;    /* the error of any fetch that failed after these keys came; or NULL */
};

static const json_t *read_set(struct error *error, const char *path)
{
    const char *text = file_read_text(error, file_open_safe, path);

    if (!text)
        return NULL;
    return json_read_object(error, bytes_of(text), REASON_CONFIG, path);
}

const json_t *keys_read_file(struct error *error, const struct source *source)
{
    const json_t *set = read_set(error, source->jwks_file);

    if (!set)
        return NULL;
    return jwks_usable(error, set, REASON_CONFIG, source->jwks_file);
}

static bool verify_with_file(struct error *error, const char *path, const struct jws *jws)
{
    const json_t *set = read_set(error, path);

    if (!set)
        return false;
    if (jwks_verify(error, set, jws))
        return true;
    jwks_usable(error, set, REASON_CONFIG, path); /* replaces the error if the fault is the file's */
    return false;
}

/* Keys that were fetched under one CA, or from one place, are never trusted for another. */
static bool cache_open(struct error *error, const struct config *config, const struct source *source,
                       struct key_cache *cache)
{
    *cache = (struct key_cache){.settings = config->cache};
    if (!origin_open(error, config, source, &cache->origin))
        return false;

    FOR_EACH (const struct source *other, &config->sources)
        if (other->answers_rbac)
            cache->rbac_may_follow = true;

    const struct connection *connection = &cache->origin.connection;
    const void *identity[] = {source->issuer_url, cache->origin.url, connection->ca ? connection->ca : "",
                              connection->server_name ? connection->server_name : ""};
    return cache_entry_open(error, config->cache->directory, "keys",
                            &(struct list){.at = identity, .count = COUNT(identity)}, 0644, &cache->entry);
}

static bool may_serve_stale(const struct key_cache *cache, int64_t age_ms)
{
    if (age_ms >= cache->settings->max_stale * 1000)
        return false;
    if (cache_entry_may_have(&cache->entry, CACHE_REFUSED))
        return false;
    /* A caller that cannot write the cache could not have noted a refusal there, or removed withdrawn keys. */
    return faccessat(cache->entry.directory, ".", W_OK, AT_EACCESS) == 0;
}

static struct lookup look_up(struct trace *trace, const struct key_cache *cache, const struct jws *jws)
{
    struct lookup found = {0};
    struct bytes content, backoff;
    int64_t age_ms, backoff_age_ms;

    /* Read the backoff first. Otherwise a new backoff could be paired with old keys. */
    bool has_backoff = cache_entry_read(&cache->entry, CACHE_BACKOFF, &backoff, &backoff_age_ms);

    if (cache_entry_read(&cache->entry, CACHE_CONTENT, &content, &age_ms)) {
        const json_t *set = json_read_object(IGNORE_ERROR, content, REASON_UNAVAILABLE, "the cache entry");

        found.fresh = age_ms < cache->settings->ttl * 1000;
        found.has_keys = jwks_count(set) > 0 && (found.fresh || may_serve_stale(cache, age_ms));
        if (found.has_keys)
            found.verified = jwks_verify(&found.mismatch, set, jws);
    }
    if (found.verified)
        TRACE(trace, "keys", "from the cache, %" PRId64 " s old", age_ms / 1000);
    if (!has_backoff)
        return found;

    const char *note = *backoff.data ? backoff.data : "its cause could not be written to the cache";
    bool failed = !text_is(note, REFETCHED);
    if (backoff_age_ms < BACKOFF_MS && (failed || found.has_keys))
        found.backoff = note;
    if (failed && found.has_keys && backoff_age_ms < age_ms)
        found.outage = note;
    return found;
}

/* Leaves the outcome for the other logins. Returns 0, or the errno value of a failure to store a key set. */
static int store(const struct cache_entry *entry, struct fetched fetched, const struct error *failure)
{
    bool stored = true;
    int code = 0;

    if (fetched.outcome == FETCHED_KEYS)
        stored = cache_entry_write(entry, CACHE_CONTENT, bytes_of(json_show(fetched.set)));
    if (fetched.outcome == FETCHED_REFUSAL)
        stored = cache_entry_write(entry, CACHE_REFUSED, bytes_of(""));

    if (fetched.set && !stored)
        code = errno;
    if (fetched.set && stored)
        cache_entry_remove(entry, CACHE_REFUSED);
    /* Keys that could not be replaced may have been withdrawn, so they are removed too. */
    if (!stored || fetched.outcome == FETCHED_NO_KEYS)
        cache_entry_remove(entry, CACHE_CONTENT);
    if (fetched.set || fetched.outcome == FETCHED_HELPER_FAULT || fetched.outcome == FETCHED_CONFIG_FAULT)
        return code;
    if (!cache_entry_write(entry, CACHE_BACKOFF, bytes_of(error_message(failure))))
        cache_entry_write(entry, CACHE_BACKOFF, bytes_of("")); /* an empty note fits on a full disk */
    return code;
}

static bool fetch_and_verify(struct error *error, struct trace *trace, const struct deadline *deadline,
                             const struct key_cache *cache, const struct jws *jws, struct lookup found,
                             const char **outage)
{
    struct deadline fetch_deadline = *deadline;

    /* A login that stale keys can serve does not spend RBAC's time on 429s. */
    if (found.verified && cache->rbac_may_follow)
        fetch_deadline.retry = RETRY_NO_STATUS;

    bool had_enough_time = cache_entry_has_quarter_of_timeout(deadline);
    struct fetched fetched = origin_fetch_keys(error, &fetch_deadline, &cache->origin);
    /* A fetch that had too little time does not show an outage, so it must not start a backoff for other logins. */
    if (!had_enough_time && fetched.outcome == FETCHED_OUTAGE)
        fetched.outcome = FETCHED_HELPER_FAULT;

    int code = store(&cache->entry, fetched, error);

    if (found.verified && (fetched.outcome == FETCHED_OUTAGE || fetched.outcome == FETCHED_HELPER_FAULT)) {
        *outage = error_message(error);
        return true;
    }
    if (!fetched.set)
        return false;
    /* Strangers can send unknown keys without end, so a fetch that an unknown key caused is not repeated at once. */
    if (found.has_keys && !found.verified && code == 0)
        cache_entry_write(&cache->entry, CACHE_BACKOFF, bytes_of(REFETCHED));
    TRACE(trace, "keys", "fetched %zu, starting at %s", jwks_count(fetched.set), cache->origin.url);
    return jwks_verify(error, fetched.set, jws);
}

static bool verify_in_backoff(struct error *error, struct lookup found, const char **outage)
{
    if (text_is(found.backoff, REFETCHED)) {
        *error = found.mismatch;
        return found.verified;
    }
    *outage = found.backoff;
    if (!found.verified)
        return FAIL(error, REASON_UNAVAILABLE, "a fetch failed in the last 10 s: %s", found.backoff);
    return true;
}

static bool verify_with_cache(struct error *error, struct trace *trace, const struct deadline *deadline,
                              struct key_cache *cache, const struct jws *jws, const char **outage)
{
    const struct deadline brief = {.end_ms = clock_steady_ms() + deadline->timeout_ms / 4,
                                   .timeout_ms = deadline->timeout_ms};
    bool has_lock = false;

    /* The login that gets the lock looks once more, because another login may just have finished the same fetch. */
    for (;;) {
        struct lookup found = look_up(trace, cache, jws);

        if (found.verified && found.fresh)
            return true;
        if (found.backoff)
            return verify_in_backoff(error, found, outage);
        if (has_lock)
            return fetch_and_verify(error, trace, deadline, cache, jws, found, outage);
        has_lock = cache_entry_lock(&cache->entry, deadline->timeout_ms);
        if (has_lock)
            continue;

        /* Another login is fetching. */
        if (!found.verified) {
            if (!cache_entry_wait(error, *deadline, &cache->entry))
                return false;
            continue;
        }
        /* Stale keys have verified the token. In a known outage, only the login that fetches waits. */
        if (found.outage) {
            *outage = found.outage;
            return true;
        }
        /* An issuer that is up may be about to withdraw this key, so wait briefly for its answer. */
        if (!cache_entry_wait(IGNORE_ERROR, brief, &cache->entry)) {
            *outage = "another login's fetch is taking too long";
            return true;
        }
    }
}

bool keys_verify(struct error *error, struct trace *trace, const struct deadline *deadline, const struct config *config,
                 const struct source *source, const struct jws *jws, const char **outage)
{
    struct key_cache cache;

    if (source->jwks_file)
        return verify_with_file(error, source->jwks_file, jws);
    if (!cache_open(error, config, source, &cache))
        return false;

    bool verified = verify_with_cache(error, trace, deadline, &cache, jws, outage);
    cache_entry_close(&cache.entry);
    return verified;
}

const json_t *keys_refresh(struct error *error, const struct deadline *deadline, const struct config *config,
                           const struct source *source)
{
    struct key_cache cache;

    if (!cache_open(error, config, source, &cache))
        return NULL;

    const struct fetched fetched = origin_fetch_keys(error, deadline, &cache.origin);
    int code = store(&cache.entry, fetched, error);
    if (fetched.set && code == 0)
        cache_entry_remove(&cache.entry, CACHE_BACKOFF);
    cache_entry_close(&cache.entry);
    if (code == 0)
        return fetched.set;
    error_set(error, REASON_UNAVAILABLE, "cannot write the cache in %s: %s", config->cache->directory, strerror(code));
    return NULL;
}
