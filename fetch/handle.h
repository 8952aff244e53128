#ifndef FETCH_HANDLE_H
#define FETCH_HANDLE_H

#include <curl/curl.h>

#include "common/https/protocol.h"

/* A handle with the request's URL, headers and TLS settings, or NULL. The process ends soon, so it is never freed. */
CURL *handle_new(const struct frame *request);

#endif
