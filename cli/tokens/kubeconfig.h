/* Renewing the id-token of a kubeconfig's oidc auth-provider. */
#ifndef CLI_TOKENS_KUBECONFIG_H
#define CLI_TOKENS_KUBECONFIG_H

#include <signal.h>
#include <stdint.h>

#include "cli/tokens/issuer.h"
#include "common/kube/kubeconfig.h"
#include "common/nolibs/bounds.h"
#include "common/util/bytes.h"
#include "common/util/error.h"
#include "common/util/yaml_tree.h"

/*
 * kubeconfig_file.c: a kubeconfig that is locked for a change.
 *
 * It is written in place, as kubectl writes it. So its links, owner, mode, ACL and other attributes stay as they are.
 */

struct kubeconfig_lock {
    const char *path;
    int fd;
    const char *locks[MAX_LINKS + 1]; /* the paths of kubectl's locks that are ours */
    size_t held;
    sigset_t mask; /* signals wait until kubeconfig_unlock(), so that none leaves a lock behind */
};

/* Waits up to `timeout_ms` for the locks. A lock that is older than that fails at once. */
bool kubeconfig_lock(struct error *error, const char *path, int64_t timeout_ms, struct kubeconfig_lock *out);

/* Makes sure that the file can grow to this size. */
bool kubeconfig_reserve(struct error *error, const struct kubeconfig_lock *file, size_t size);

/*
 * Reads what is at the path now, since many programs take no lock. Until kubeconfig_unlock() or kubeconfig_end_lease(),
 * a program that opens the file has to wait. Fails if one has it open already, unless `even_if_open` is set.
 */
bool kubeconfig_reread(struct error *error, struct kubeconfig_lock *file, bool even_if_open, struct bytes *out);

/* Lets other programs open the file again. */
void kubeconfig_end_lease(const struct kubeconfig_lock *file);

/* Fails too if another program has put a new file at the path since kubeconfig_reread(). */
bool kubeconfig_write(struct error *error, const struct kubeconfig_lock *file, struct bytes content);

void kubeconfig_unlock(struct kubeconfig_lock *file);

/* kubeconfig_file.c: putting an auth-provider's new tokens into the text of its kubeconfig. */

#define ID_TOKEN_KEY "id-token"
#define REFRESH_TOKEN_KEY "refresh-token"

struct renewal {
    const char *user;          /* the name in `users` */
    const char *spent;         /* the refresh-token that was sent */
    struct oidc_tokens tokens; /* without an id_token, the old one stays */
};

/* The map that holds a user's tokens, or NULL. */
const struct node *auth_provider_settings(const struct node *user);

/*
 * Returns the text with the new tokens in it. Fails if no user has the spent refresh-token any more.
 *
 * Usually only the two values change. Some YAML cannot be changed in place, such as a value over several lines. Then
 * the whole file is written again, as kubectl always does. That keeps every value, but drops the comments.
 */
const char *kubeconfig_with_tokens(struct error *error, const char *path, struct bytes content,
                                   const struct renewal *renewal);

/* kubeconfig_renew.c: kubectl's `oidc` auth-provider. */

/* Whether the context's user has an auth-provider, of any name. */
bool auth_provider_is_set(const struct kube_context *context);

/* The id-token if it is fresh. Otherwise a new one, which is saved in the kubeconfig first. */
const char *auth_provider_token(struct error *error, const struct kube_context *context);

#endif
