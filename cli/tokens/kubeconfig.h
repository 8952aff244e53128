/* Renewing the id-token of a kubeconfig's oidc auth-provider. */
#ifndef CLI_TOKENS_KUBECONFIG_H
#define CLI_TOKENS_KUBECONFIG_H

#include <signal.h>
#include <stdint.h>

#include "common/kube/kubeconfig.h"
#include "common/nolibs/bounds.h"
#include "common/util/bytes.h"
#include "common/util/error.h"
#include "common/util/yaml_tree.h"

/*
 * A kubeconfig that is locked for a change.
 *
 * It is written in place, as kubectl writes it. So its links, owner, mode, ACL and other attributes stay as they are,
 * and no copy of it ever exists.
 */

struct locked_file {
    const char *path;
    int fd;
    const char *locks[MAX_LINKS + 1]; /* the paths of kubectl's locks that are ours */
    size_t held;
    sigset_t mask; /* signals wait until locked_close(), so that none leaves a lock behind */
};

/* Waits up to `timeout_ms` for the locks. A lock that is older than that fails at once. */
bool locked_open(struct error *error, const char *path, int64_t timeout_ms, struct locked_file *out);

/* Makes sure that the file can grow to this size. */
bool locked_reserve(struct error *error, const struct locked_file *file, size_t size);

/*
 * Reads what is at the path now, since many programs take no lock. Until locked_close() or locked_share(), a program
 * that opens the file has to wait. Fails if one has it open already, unless `even_if_open` is set.
 */
bool locked_read(struct error *error, struct locked_file *file, bool even_if_open, struct bytes *out);

/* Lets other programs open the file again. */
void locked_share(const struct locked_file *file);

/* Fails too if another program has put a new file at the path since locked_read(). */
bool locked_write(struct error *error, const struct locked_file *file, struct bytes content);

void locked_close(struct locked_file *file);

/* Putting an auth-provider's new tokens into the text of its kubeconfig. */

#define ID_TOKEN_KEY "id-token"
#define REFRESH_TOKEN_KEY "refresh-token"

struct renewal {
    const char *user;                     /* the name in `users` */
    const char *spent;                    /* the refresh-token that was sent */
    const char *id_token, *refresh_token; /* the first may be NULL */
};

/* The map that holds a user's tokens, or NULL. */
const struct node *rewrite_settings(const struct node *user);

/* Returns the text with the new tokens in it. Fails if no user has the spent refresh-token any more.
 *
 * Usually only the two values change. Some YAML cannot be changed in place, such as a value over several lines. Then
 * the whole file is written again, as kubectl always does. That keeps every value, but drops the comments.
 */
const char *rewrite(struct error *error, const char *path, struct bytes content, const struct renewal *renewal);

/* kubectl's `oidc` auth-provider: an id-token in the kubeconfig, renewed with the refresh-token beside it. */

/* Whether the context's user has an auth-provider, of any name. */
bool renew_applies(const struct kube_context *context);

/* The id-token if it is fresh. Otherwise a new one, which is saved in the kubeconfig first. */
const char *renew_token(struct error *error, const struct kube_context *context);

#endif
