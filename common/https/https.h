/* HTTPS through the helper. A request that fails is `unavailable`, and its message starts with the URL. */
#ifndef COMMON_HTTPS_HTTPS_H
#define COMMON_HTTPS_HTTPS_H

#include "common/https/helper.h"
#include "common/util/file.h"
#include "common/util/json.h"

#define CONTENT_JSON "application/json"
#define CONTENT_FORM "application/x-www-form-urlencoded"

/* How to reach a server, and the credential to send. All optional; certificates and keys are PEM text, not paths. */
struct connection {
    const char *ca; /* replaces the system store */
    const char *proxy;
    const char *server_name; /* to expect in the certificate, in place of the URL's host */
    const char *certificate, *key;
    const char *authorization;     /* "SCHEME CREDENTIAL" */
    struct subprocess *persistent; /* see helper_call() */
};

/* Whether the text could be a `ca`. Only the helper parses it. */
bool https_is_ca(const char *text);

/* Reads a file for `ca`, and fails as `config` if it holds no PEM certificate. */
const char *https_read_ca(struct error *error, file_opener *opener, const char *path);

struct request {
    const char *url;
    const char *content_type, *body; /* neither for GET, both for POST */
    const char *secret;              /* something in the body that the reply must not bring into a log */
    const char *method;              /* in place of GET; or NULL */
};

struct reply {
    int status;
    struct bytes body; /* with our credential and the request's secret redacted */
    int64_t age;       /* seconds for which a cache on the way has kept it */
    int64_t date;      /* the server's clock in seconds, or 0 */
    enum fault fault;  /* if there is no status */
    bool was_resent;   /* the server may also have acted on an earlier try; known only with `persistent` */
};

/*
 * Succeeds on any HTTP status. The helper follows no redirect. It tries once more after a reset. See `enum retry` too.
 */
bool https_send(struct error *error, const struct deadline *deadline, const struct connection *connection,
                const struct request *request, struct reply *out);

/*
 * Posts each of these JSON bodies, several at a time, and returns a reply for each; or NULL. A request that got no
 * answer has the status 0, and its error as the body.
 */
const struct reply *https_post_all(struct error *error, const struct deadline *deadline,
                                   const struct connection *connection, const char *url, const struct list *bodies);

/* The reply's JSON object if its status is 200 or 201. Otherwise NULL, with what the server said if it is JSON. */
const json_t *https_json(struct error *error, const char *url, const struct reply *reply);

#endif
