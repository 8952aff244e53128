/* The user's client.yaml: which hosts get a token, and where it comes from. */
#ifndef CLI_TOKENS_PROFILE_H
#define CLI_TOKENS_PROFILE_H

#include "common/util/error.h"
#include "common/util/list.h"
#include "common/util/yaml_tree.h"

/* Our directory under $XDG_STATE_HOME, or under its default (XDG Base Directory Specification). */
const char *xdg_state_directory(struct error *error);

/* Opens a directory by its absolute path, or returns -1. What is missing is made, with mode 0700. */
int xdg_open_directory(struct error *error, const char *path);

#define HOST_VARIABLE "PAM_K8S_OIDC_HOST" /* tells a token command which host asks */
#define NO_PROFILE_YET "there is no profile yet; run: pam-k8s-oidc login --issuer URL --client-id ID --host PATTERN"

/* Exactly one of token_file, token_command, kubeconfig and issuer_url is set. A key that is left out is NULL. */
struct profile {
    const struct node *node;
    const char *name;
    struct list hosts; /* patterns */
    const char *token_file, *token_command;
    const char *kubeconfig, *context;
    const char *issuer_url, *client_id, *ca_file, *client_secret_file, *proxy, *redirect_url;
    struct list scopes;
    const char *bound_client_id; /* if it is set, `client_id` is the same */
    int64_t max_sign_in_age;     /* seconds */
};

/* A redirectUrl, taken apart. */
struct redirect_url {
    const char *host; /* "127.0.0.1", "[::1]" or "localhost" */
    unsigned port;    /* 0 for any */
    const char *path; /* may be empty */
};

#define REDIRECT_URL_RULE "must be like http://127.0.0.1:8000/callback; its host may also be localhost or [::1]"

/* False unless it is an http URL on loopback, without a query. */
bool redirect_url_parse(const char *text, struct redirect_url *out);

/* How many of token_file, token_command, kubeconfig and issuer_url are set. */
int profile_count_sources(const struct profile *profile);

/* Where client.yaml is, whether or not it exists. */
const char *profiles_path(struct error *error);

/* Adds each struct profile to `out`. A file that does not exist has none. */
bool profiles_load(struct error *error, struct list *out);

/* The two steps of profiles_load(). The content of a file that does not exist is empty. */
bool profiles_read(struct error *error, const char *path, struct bytes *out);
bool profiles_parse(struct error *error, const char *path, struct bytes content, struct list *out);

/* The profile with this name, or NULL. */
const struct profile *profile_named(const struct list *profiles, const char *name);

/* The first profile with a pattern that fits, or NULL. */
const struct profile *profile_for_host(const struct list *profiles, const char *host);

/* Sets the error for a host that fits no profile. */
void profiles_explain_miss(struct error *error, const struct list *profiles, const char *host);

/* A sentence, if one host could replay this profile's tokens to another. Otherwise NULL. */
const char *profile_bare_warning(const struct profile *profile);

/* For a subcommand's NAME, which may be NULL if only one profile could be meant. */
const struct profile *profile_by_name(struct error *error, const struct list *profiles, const char *name);

/* A host's name as it goes into an audience: in lower case, and without a final dot. */
const char *host_plain_name(const char *host);

/* Whether a pattern fits the whole name. `*` is any run of characters. ASCII case and a final dot are ignored. */
bool hosts_include(const struct list *patterns, const char *host);

#endif
