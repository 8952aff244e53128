/* Putting an auth-provider's new tokens into the text of its kubeconfig. */
#ifndef CLI_TOKENS_KUBECONFIG_REWRITE_H
#define CLI_TOKENS_KUBECONFIG_REWRITE_H

#include "common/util/bytes.h"
#include "common/util/yaml_tree.h"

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

#endif
