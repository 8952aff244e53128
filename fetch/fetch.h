/* What the helper's files share. common/https/protocol.h describes the fields of a request and of a reply. */
#ifndef FETCH_FETCH_H
#define FETCH_FETCH_H

#include <curl/curl.h>

#include "common/https/protocol.h"
#include "common/nolibs/clock.h"

/* https.c: makes the request, or the batch of requests, and fills in the reply. */
void fetch_https(struct deadline deadline, const struct frame *request, struct frame *reply);

/* main.c: puts a message in the reply, under HELPER_ERROR or HELPER_OWN_ERROR. */
void fetch_report(struct frame *reply, enum helper_tag tag, const char *format, ...) PRINTF_LIKE(3, 4);

/* handle.c: a handle with the request's URL, headers and TLS settings, or NULL. The handle is never freed. */
CURL *handle_new(const struct frame *request);

#endif
