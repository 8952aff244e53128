/* The config file, once it has been read and found consistent. doc/config.md says what each key means. */
#ifndef HOST_CONFIG_CONFIG_H
#define HOST_CONFIG_CONFIG_H

#include <stdint.h>
#include <sys/stat.h>

#include "common/nolibs/verifier_protocol.h"
#include "common/util/bytes.h"
#include "common/util/error.h"
#include "common/util/list.h"
#include "common/util/yaml_tree.h"

#define IN_CLUSTER_DIRECTORY "/var/run/secrets/kubernetes.io"

/* What the name of a namespace or of a ServiceAccount is made of. */
#define KUBE_NAME_BYTES "abcdefghijklmnopqrstuvwxyz0123456789-."

/* With this variable, one file gives each host its own audience. */
#define HOSTNAME_VARIABLE "${hostname}"

/* In boundTo: the address at which the connection arrived. */
#define ADDRESS_AUDIENCE "ssh://${address}"

#define DEFAULT_TIMEOUT_SECONDS 5

enum {
    TOKEN_ID_DIGITS = 32
};

struct rule_test {
    enum {
        RULE_VALUE,
        RULE_GLOB,
        RULE_CONTAINS,
    } kind;
    const char *text;
};

/* A claim rule. It holds when one of its tests holds. host/policy applies it. */
struct rule {
    const char *claim;
    struct list tests; /* of struct rule_test */
};

struct uid_range {
    uid_t first, last;
};

/* A source's `ownAccount`. */
struct own_account {
    const struct node *node;
    struct list match; /* of patterns, each with one "*" */
    const char *member_of;
    const char *earlier_issuer; /* the name of an earlier issuer that has the same memberOf, or NULL */
    bool create;
    struct uid_range uid_range;
    const char *shell; /* NULL for useradd's default */
};

enum verify {
    VERIFY_TOKEN_REVIEW,
    VERIFY_JWKS,
};

enum in_cluster {
    IN_CLUSTER_AUTO,
    IN_CLUSTER_TRUE,
    IN_CLUSTER_FALSE,
};

struct device_flow {
    const struct node *node;
    const char *client_id; /* a client for browser sign-in alone; or NULL for the issuer's first clientId */
    struct list scopes;
    const char *client_secret_file;
    const char *endpoint; /* in place of the discovery document's; or NULL */
    bool qr_code;
};

/* One entry of serviceAccountRoles. */
struct account_roles {
    const struct node *node;
    const char *pattern; /* "NS:NAME" or "*:NAME" */
    struct list roles;
};

/* Where `singleUse: {cluster, namespace}` keeps its Leases. */
struct lease_store {
    const struct node *node;
    const char *cluster, *namespace;
};

struct single_use {
    bool on_host;                     /* `true` */
    const struct lease_store *leases; /* or NULL */
};

/* An issuer or a cluster. A key that the file leaves out, and that has no default, is NULL or empty. */
struct source {
    const struct node *node;
    bool is_cluster;
    const char *name, *issuer_url;
    struct list issuers;       /* each `iss` that it accepts: issuerAliases, then issuerUrl */
    struct list audiences;     /* an issuer's clientId */
    struct list all_audiences; /* those, boundClientId and deviceFlow.clientId: each `aud` that leads to this source */
    const char *discovery_url, *jwks_url, *jwks_file, *ca_file, *ca_data, *proxy;
    struct list algorithms;
    struct list required_claims; /* of struct rule */
    int64_t max_lifetime;        /* seconds; 0 is no limit */
    const struct own_account *own_account;
    struct single_use single_use;

    /* Issuers only. */
    struct list authorized_parties;
    const char *username_claim, *username_prefix; /* the prefix is final: "" for none */
    bool lowercase_username, assume_email_verified;
    const char *groups_claim, *groups_prefix;
    const struct device_flow *device_flow;
    const char *bound_client_id;
    struct list bound_to;    /* see bound_audiences() */
    int64_t max_sign_in_age; /* seconds */

    /* Clusters only. */
    int verify;     /* enum verify */
    int in_cluster; /* enum in_cluster */
    const char *server, *kubeconfig, *context;
    struct list service_account_roles; /* of struct account_roles */
    struct list default_roles;
    bool renew_token;
    bool answers_rbac; /* some binding has an `rbac` that names this cluster */
    bool keeps_leases; /* some source has a `singleUse` that names this cluster */
};

struct rbac {
    const struct node *node;
    const char *cluster, *namespace;
};

struct binding {
    const struct node *node;
    const char *from;
    struct list roles;
    bool names_members; /* has `users` or `groups`, even empty */
    struct list users, groups;
    struct list claims; /* of struct rule */
    bool everyone;
    const struct rbac *rbac;
    const char *until;     /* as it is written; or NULL */
    int64_t until_seconds; /* since 1970 */
};

struct role {
    const struct node *node;
    const char *name;
    struct list services, accounts, unix_groups;
    bool own_account;
    int64_t max_session, use_session; /* seconds; 0 if the key is left out */
};

struct deny_rule {
    const struct node *node;
    const char *from;   /* or NULL */
    bool names_members; /* has `users` or `groups`, even empty */
    bool names_tokens;  /* likewise */
    struct list users, groups, tokens;
    struct list claims; /* of struct rule */
    const char *issued_before;
    int64_t issued_before_seconds;
};

struct cache_settings {
    const struct node *node;
    const char *directory;
    int64_t ttl, max_stale; /* seconds */
};

struct config {
    const struct node *node;
    int version;
    int64_t timeout; /* seconds */
    const struct cache_settings *cache;
    const char *state_directory;
    struct list sources;  /* of struct source: issuers, then clusters */
    struct list bindings; /* of struct binding */
    struct list roles;    /* of struct role */
    struct list deny;     /* of struct deny_rule */
    struct map *sources_by_name, *roles_by_name;
    struct list paths;    /* of the config and its drop-ins */
    const char *hostname; /* what ${hostname} stands for; may be NULL if it is not used */
    bool no_host;         /* it is meant for other hosts, so nothing on this one counts */
};

struct config_file {
    const char *path;
    struct bytes content;
    struct stat status; /* before it was read */
};

/* Called before each wait, with the time on clock_steady_ms() at which config_files_read() will give up. */
typedef void wait_listener(int64_t end_ms);

/* config.c: loading the config, and simple questions about it */

/*
 * Reads the file and its drop-ins, and opens none that they name. Fails as `config`, or as `unavailable` while one is
 * being written.
 */
const struct config *config_load(struct error *error, const char *path, wait_listener *listener);

/* Whether the config at an absolute path would load with one more drop-in, which has `deny` alone. */
bool config_accepts_drop_in(struct error *error, const char *path, const struct config_file *drop_in);

/*
 * For a config that does not load: the deny rules, as struct deny_rule, of each of its *.yaml files that is safe,
 * finished and has no error of its own.
 */
struct list config_salvage_deny_rules(const char *path);

/* Like config_load(), for a tree that is already read. */
const struct config *config_from_tree(struct error *error, const struct node *root);

/* config_load() for --no-host. It leaves ${hostname} as it is. */
const struct config *config_load_no_host(struct error *error, const char *path);

/* config_from_tree() for --no-host, with this name for ${hostname}. */
const struct config *config_for_hostname(struct error *error, const struct node *root, const char *hostname);

const struct source *config_source(const struct config *config, const char *name);
const struct role *config_role(const struct config *config, const char *name);

/* Whether `until` has come. `now` is in seconds since 1970. */
bool binding_has_expired(const struct binding *binding, int64_t now);

/* Whether any source records its tokens in stateDir. */
bool config_has_single_use(const struct config *config);

/* Whether the source's tokens go to TokenReview, and if not, whether its keys come from its API server. */
bool source_uses_review(const struct source *source);
bool source_keys_from_api(const struct source *source);

/* Whether the source calls an API server, for TokenReview, keys, RBAC or Leases. */
bool source_uses_api(const struct source *source);

/* Whether that call uses this pod's own credential. Under `inCluster: auto` this looks at the file system. */
bool source_is_in_cluster(const struct source *source);

/* Whether its usernames are the claim `email`. */
bool source_uses_email(const struct source *source);

/* entries.c: claim rules */

/* Reads `claim: rule` into a struct rule, or returns NULL. */
const void *rule_read(struct error *error, const struct node_entry *entry);

/* Whether a claim name, which may be NULL, reads `email` or a part of it. */
bool rule_names_email(const char *name);

/* The rule's tests in words, for a message. */
const char *rule_show(const struct rule *rule);

/* shared_issuers.c */

/* If anyone can get a token from this issuer: an example of a claim rule that names one customer. Else NULL. */
const char *shared_issuer_example(const char *url);

/* Whether an issuer is known to give its tokens to jobs. Many people's jobs can then have one `sub`. */
bool source_may_be_ci(const struct source *source);

/*
 * files.c: reading a config and its drop-ins, but only when their writers have finished. The first half of a config can
 * allow more than the whole: a binding may still lack its last condition.
 */

/*
 * Fills `out` with a struct config_file for the config, and then for each drop-in. All must be safe. It waits while
 * one has just changed and is still open for writing, and fails as `unavailable` after the `timeout` that the files
 * have so far. `listener` may be NULL.
 */
bool config_files_read(struct error *error, const char *path, wait_listener *listener, struct list *out);

/* Fails if one more drop-in of this size would take these files past a limit. */
bool config_files_have_room(struct error *error, const struct list *files, size_t size);

/* One file, or NULL if it is not safe or is being written. It does not wait. */
const struct config_file *config_file_read_alone(const char *path);

/* config_files_read() for a copy that is only being tested: without the ownership rule, and without waiting. */
bool config_files_read_copy(struct error *error, const char *path, struct list *out);

/* NAME.d for NAME.yaml, NAME.yml, NAME.json or NAME. */
const char *drop_ins_directory(const char *config_path);

/* bound_client.c: ${hostname} and boundTo */

/* Replaces ${hostname} in audiences, clientId, boundTo and rbac.namespace, and fails for any other template there. */
bool hostname_resolve(struct error *error, struct config *config);

/* The text with `hostname` for each `${hostname}`. */
const char *hostname_expand(const char *text, const char *hostname);

/* The name of the host for which `pattern` expands to `text`, or NULL. */
const char *hostname_infer(const char *pattern, const char *text);

/* The audiences that mean this host: boundTo, with each of `addresses` that is not loopback for ADDRESS_AUDIENCE. */
struct list bound_audiences(const struct source *issuer, const struct list *addresses);

#endif
