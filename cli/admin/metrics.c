/* What `refresh --metrics` writes, in Prometheus's text format. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/admin/admin.h"
#include "host/cache/entry.h"
#include "host/issuer/issuer.h"

enum metric {
    CONFIG_VALID,
    REFRESH_SUCCESS,
    REFRESH_TIME,
    SESSIONS,
    SOURCE_UP,
    KEYS_AGE,
    CREDENTIAL_START,
    CREDENTIAL_EXPIRY,
    RENEWAL_SUCCESS,
    METRIC_COUNT,
};

static const struct {
    const char *name, *help;
} metrics[METRIC_COUNT] = {
    [CONFIG_VALID] = {"config_valid", "Whether the config and its drop-ins could be loaded."},
    [REFRESH_SUCCESS] = {"refresh_success", "Whether every step of refresh succeeded."},
    [REFRESH_TIME] = {"refresh_timestamp_seconds", "When refresh wrote this file."},
    [SESSIONS] = {"sessions", "Recorded sessions that still have a process."},
    [SOURCE_UP] = {"source_up", "Whether the source gave the keys and the answers that a login needs."},
    [KEYS_AGE] = {"keys_age_seconds", "The age of the cached keys when refresh wrote this file."},
    [CREDENTIAL_START] = {"credential_start_timestamp_seconds", "When the host's own credential became valid."},
    [CREDENTIAL_EXPIRY] = {"credential_expiry_timestamp_seconds", "When the host's own credential expires."},
    [RENEWAL_SUCCESS] = {"token_renewal_success", "Whether the host's own token was renewed, or was not yet due."},
};

/* The format wants the lines of one metric together. */
struct samples {
    struct list lines[METRIC_COUNT];
};

static const char *escape_label(const char *text)
{
    struct buffer escaped = {0};

    for (; *text; text++) {
        if (strchr("\\\"\n", *text))
            buffer_add(&escaped, "\\", 1);
        buffer_add(&escaped, *text == '\n' ? "n" : text, 1);
    }
    return buffer_bytes(&escaped).data;
}

static void add(struct samples *samples, enum metric metric, const struct source *source, int64_t value)
{
    const char *labels = "";

    if (source)
        labels = xformat("{source=\"%s\"}", escape_label(source->name));
    list_add(&samples->lines[metric], xformat("pam_k8s_oidc_%s%s %" PRId64 "\n", metrics[metric].name, labels, value));
}

/* Finds the entry as cache_open() in host/issuer/keys.c does. */
static void add_keys_age(struct samples *samples, const struct config *config, const struct source *source)
{
    struct origin origin;
    struct cache_entry entry;
    int64_t age_ms;

    if (source_uses_review(source) || source->jwks_file || !origin_open(IGNORE_ERROR, config, source, &origin))
        return;

    const struct connection *connection = &origin.connection;
    const void *identity[] = {source->issuer_url, origin.url, connection->ca ? connection->ca : "",
                              connection->server_name ? connection->server_name : ""};
    if (!cache_entry_open(IGNORE_ERROR, config->cache->directory, "keys",
                          &(struct list){.at = identity, .count = COUNT(identity)}, 0644, &entry))
        return;
    if (cache_entry_read(&entry, CACHE_CONTENT, &(struct bytes){0}, &age_ms))
        add(samples, KEYS_AGE, source, age_ms / 1000);
    cache_entry_close(&entry);
}

static void add_credential(struct samples *samples, const struct source *source)
{
    struct access access;

    if (!source_uses_api(source) || !access_for_source(IGNORE_ERROR, source, &access))
        return;

    /* The kubelet renews its token late in its life, and between two runs. Those dates would raise false alerts. */
    const struct credential_life life = credential_life(&access);
    if (!life.end.present || life.kubelet_renews)
        return;
    add(samples, CREDENTIAL_EXPIRY, source, life.end.seconds);
    if (life.start.present)
        add(samples, CREDENTIAL_START, source, life.start.seconds);
}

static struct bytes render(const struct samples *samples)
{
    struct list parts = {0};

    for (size_t i = 0; i < METRIC_COUNT; i++) {
        if (samples->lines[i].count)
            list_add(&parts, xformat("# HELP pam_k8s_oidc_%s %s\n# TYPE pam_k8s_oidc_%s gauge\n", metrics[i].name,
                                     metrics[i].help, metrics[i].name));
        list_extend(&parts, &samples->lines[i]);
    }
    return bytes_of(list_join(&parts, ""));
}

/* Follows no link. Another user may own a directory on the way, and could send root's write anywhere. */
static int open_directory(const char *path)
{
    int directory = open(*path == '/' ? "/" : ".", O_PATH | O_CLOEXEC);
    char *rest = memcpy(xalloc(strlen(path) + 1), path, strlen(path) + 1);

    while (directory >= 0) {
        const char *name = strtok_r(rest, "/", &rest);

        if (!name)
            break;

        const int parent = directory;
        const int mode = rest && *rest ? O_PATH : O_RDONLY; /* only the last directory is read */
        directory = openat(parent, name, mode | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

        int code = errno; /* NOLINT(clang-analyzer-unix.Errno): it is read only after a failure */
        close(parent);
        errno = code;
    }
    return directory;
}

/* The directory may be node_exporter's own, so the ownership rule does not apply. */
static bool write_file(struct error *error, const char *path, struct bytes content)
{
    struct stat status;

    if (lstat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return FAIL(error, REASON_CONFIG, "cannot write the metrics to %s: it is not a regular file", path);

    const char *slash = strrchr(path, '/');
    const char *name = slash ? slash + 1 : path;
    int directory = open_directory(file_beside(path, "."));
    bool written = directory >= 0 && file_replace(directory, name, 0644, content, false);
    if (!written) {
        const char *cause = strerror(errno);

        if (errno == ENOTDIR)
            cause = "a part of the path is a link or a file; give the real path";
        error_set(error, REASON_CONFIG, "cannot write the metrics to %s: %s", path, cause);
    }
    if (directory >= 0)
        close(directory);
    return written;
}

bool metrics_write(struct error *error, const char *path, const struct config *config,
                   const struct source_outcome *outcomes, bool success)
{
    struct samples samples = {0};
    struct list sessions = {0};

    add(&samples, CONFIG_VALID, NULL, config != NULL);
    add(&samples, REFRESH_SUCCESS, NULL, success);
    add(&samples, REFRESH_TIME, NULL, clock_wall_ms() / 1000);
    if (survey_sessions(IGNORE_ERROR, &sessions))
        add(&samples, SESSIONS, NULL, (int64_t)sessions.count);
    for (size_t i = 0; config && i < config->sources.count; i++) {
        const struct source *source = config->sources.at[i];

        add(&samples, SOURCE_UP, source, outcomes[i].up);
        add_keys_age(&samples, config, source);
        add_credential(&samples, source);
        if (source->renew_token)
            add(&samples, RENEWAL_SUCCESS, source, outcomes[i].renewal_ok);
    }
    return write_file(error, path, render(&samples));
}
