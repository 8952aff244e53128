/* The helper's tasks. Each reads its fields of the request and fills in the reply: see common/https/protocol.h. */
#ifndef FETCH_FETCH_H
#define FETCH_FETCH_H

#include <curl/curl.h>

#include "common/https/protocol.h"
#include "common/nolibs/clock.h"

void fetch_https(struct deadline deadline, const struct frame *request, struct frame *reply);

void fetch_report(struct frame *reply, enum helper_tag tag, const char *format, ...) PRINTF_LIKE(3, 4);

/* A handle with the request's URL, headers and TLS settings, or NULL. The process ends soon, so it is never freed. */
CURL *handle_new(const struct frame *request);

#endif
