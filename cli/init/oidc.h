/* What the files of `init --from` share. They read each of a cluster's JWT authenticators into a struct oidc. */
#ifndef CLI_INIT_OIDC_H
#define CLI_INIT_OIDC_H

#include "cli/init/init.h"
#include "common/util/list.h"
#include "common/util/yaml_schema.h"
#include "common/util/yaml_tree.h"

#define NO_SETTINGS                                                                                                    \
    "found no OIDC settings; give an AuthenticationConfiguration, kube-apiserver's --oidc-* flags, a YAML file "       \
    "that sets them, or OKE's openIdConnectTokenAuthenticationConfig"
#define TOO_MUCH_INNER_YAML "there is too much YAML within strings; give only the part with the settings"
#define ISSUERS_ELSEWHERE "the issuers are in the file that --authentication-config names; give that file as --from"

/* The meanings are those of AuthenticationConfiguration: all is literal, and nothing has a default. */
struct oidc {
    const struct node *node;
    const char *url, *discovery_url;
    struct list audiences, algorithms;
    const char *ca;
    const struct node *ca_file;
    const char *username_claim, *username_prefix, *groups_claim, *groups_prefix, *uid_claim;
    struct list required_claims; /* their names */
    struct map *required_values; /* for each, a list of the strings that it may be */

    /* Only CEL sets these. */
    struct list true_claims;         /* names of claims that must be true */
    struct map *true_claims_by_name; /* the same names; NULL if there are none */
    enum {
        GROUPS_OPTIONAL,
        GROUPS_PRESENT,
        GROUPS_STRING,
    } groups_form;
    long max_lifetime; /* seconds, or 0 */
    bool has_extra;
};

#define OIDC(member) .offset = offsetof(struct oidc, member)

/* What to do when a claim is required twice with no value in common. */
enum repeat {
    REPEAT_FAILS,
    REPEAT_REPLACES,
};

/* oidc.c */

/* The claim must be one of these strings. */
bool oidc_require_any(struct error *error, struct oidc *oidc, const struct node *place, const char *claim,
                      const struct list *values, enum repeat repeat);

/* The same for one string. */
bool oidc_require(struct error *error, struct oidc *oidc, const struct node *place, const char *claim,
                  const char *value, enum repeat repeat);

/* The same for "CLAIM=VALUE". */
bool oidc_require_pair(struct error *error, struct oidc *oidc, const struct node *pair, enum repeat repeat);

/* Whether one of those three has required the claim. */
bool oidc_requires(const struct oidc *oidc, const char *claim);

/* All that kube-apiserver can verify. */
extern const struct list oidc_all_algorithms;

/* Adds to the algorithms from a comma-separated list. */
bool oidc_allow_algorithms(struct error *error, struct oidc *oidc, const struct node *names);

/* Applies the defaults and the special values of the --oidc-* flags. */
void oidc_apply_flag_defaults(struct oidc *oidc);

/* Whether two lists of struct oidc have the same settings. */
bool oidc_same(const struct list *a, const struct list *b);

/* Adds an entry of `issuers`. */
bool oidc_write(struct config_writer *writer, const struct oidc *oidc, const struct init_request *request);

/* Copies the tree without its null keys, which Kubernetes and OCI read as absent. `rename` may be NULL. */
const struct node *oidc_normalize(struct error *error, const struct node *node, const char *(*rename)(const char *));

/* authentication.c, flags.c and oke.c each read one form. They add a struct oidc to `out` for each authenticator. */
bool authentication_read(struct error *error, const struct node *root, struct list *out);
bool flags_read(struct error *error, const struct node *place, const struct list *words, struct list *out);

/* `inner_weight` counts the values of all YAML within strings so far. This adds those of configurationFile. */
bool oke_read(struct error *error, const struct node *settings, size_t *inner_weight, struct list *out);

/* flags.c */

/* "--oidc-client-id" for oidc-client-id, oidc_client_id or oidcClientID. NULL if there is no such flag. */
const char *flags_named(const char *name);

/* Whether the name starts with "oidc", in any of those spellings. */
bool flags_resembles(const char *name);

/* Whether the text sets a flag somewhere, with or without its hyphens. */
bool flags_within(const char *text);

/* oke.c */

/* A key of the OCI CLI or of its Python SDK as the API spells it: issuerUrl for issuer-url or issuer_url. */
const char *oke_key(const char *key);
bool oke_is_setting(const char *key);

/* shell_words.c: a command line as words, from shell text or from a YAML list. Nothing is expanded or run. */

struct word {
    struct node node;
    char shell_symbol; /* a symbol in it, such as "$", that a shell might act on; or 0 */
    bool ends_line;    /* and no backslash continues it */
};

/* Splits the text of `source` as sh would, and adds each struct word to `out`. */
bool shell_words_split(struct error *error, const struct node *source, struct list *out);

/* Adds the members of a container's `command` or `args`, which may be NULL. */
bool shell_words_of_list(struct error *error, const struct node *list, struct list *out);

/* Fails on a variable in place of kube-apiserver's flags, since it could hold a restriction. */
bool shell_words_check_variables(struct error *error, const struct list *words);

#endif
