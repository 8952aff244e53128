/* HTTPS through the helper. */
#include "common/https/https.h"

#include <stdlib.h>
#include <string.h>

#include "common/util/text.h"

/* Shorter text is not redacted. It could match the reply's own words, and a stranger chooses a token's pieces. */
enum {
    MIN_SECRET_BYTES = 8,
    MIN_PIECE_BYTES = 32,
};

bool https_is_ca(const char *text)
{
    return strstr(text, "CERTIFICATE-----\n") || strstr(text, "CERTIFICATE-----\r");
}

const char *https_read_ca(struct error *error, file_opener *opener, const char *path)
{
    const char *text = file_read_text(error, opener, path);

    if (!text || https_is_ca(text))
        return text;
    error_set(error, REASON_CONFIG, "%s holds no PEM certificate", path);
    return NULL;
}

/* Servers echo what they were sent: TokenReview always does, and an error page may. */
static void redact(struct bytes *body, const char *secret)
{
    size_t size = strlen(secret);
    char *at = (char *)body->data; /* our own copy */
    const char *end = body->data + body->size;

    if (size < MIN_SECRET_BYTES)
        return;
    while ((at = memmem(at, (size_t)(end - at), secret, size))) {
        memset(at, '*', size);
        at += size;
    }
}

/* Also redacts each piece of a JWS, because a server may quote only one piece. */
static void redact_pieces(struct bytes *body, const char *secret)
{
    const struct list pieces = text_split(secret, ".");

    redact(body, secret);
    if (pieces.count != 3 || !text_after(secret, "eyJ"))
        return;
    FOR_EACH (const char *piece, &pieces)
        if (strlen(piece) >= MIN_PIECE_BYTES)
            redact(body, piece);
}

static enum fault call(struct error *error, const struct deadline *deadline, bool is_batch,
                       const struct connection *connection, const struct request *request, struct bytes body,
                       struct frame *reply)
{
    struct frame frame = {.field = {
                              [HELPER_URL] = bytes_of(request->url),
                              [HELPER_CONTENT_TYPE] = bytes_of(request->content_type),
                              [HELPER_BODY] = body,
                              [HELPER_AUTHORIZATION] = bytes_of(connection->authorization),
                              [HELPER_CA] = bytes_of(connection->ca),
                              [HELPER_CERTIFICATE] = bytes_of(connection->certificate),
                              [HELPER_KEY] = bytes_of(connection->key),
                              [HELPER_PROXY] = bytes_of(connection->proxy),
                              [HELPER_SERVER_NAME] = bytes_of(connection->server_name),
                              [HELPER_RETRY] = bytes_of(xformat("%u", deadline->retry)),
                              [HELPER_METHOD] = bytes_of(request->method),
                          }};
    struct bytes *received = &reply->field[HELPER_BODY];

    frame_set_flag(&frame, HELPER_IS_BATCH, is_batch);
    frame_set_flag(&frame, HELPER_RESENT, connection->persistent != NULL);

    enum fault fault = helper_call(error, deadline, MODE_HTTPS, connection->persistent, &frame, reply);
    if (fault != FAULT_NONE) {
        error_prefix(error, request->url);
        return fault;
    }
    if (!received->data)
        *received = bytes_of("");
    if (connection->authorization) {
        const char *after_scheme = strchr(connection->authorization, ' ');

        if (after_scheme)
            redact_pieces(received, after_scheme + 1);
    }
    if (request->secret) {
        redact_pieces(received, request->secret);
        redact(received, text_form_encode(request->secret));
    }
    return FAULT_NONE;
}

bool https_send(struct error *error, const struct deadline *deadline, const struct connection *connection,
                const struct request *request, struct reply *out)
{
    struct frame reply;

    *out = (struct reply){.body = bytes_of("")};
    out->fault = call(error, deadline, false, connection, request, bytes_of(request->body), &reply);
    if (out->fault != FAULT_NONE)
        return false;
    out->status = (int)frame_number(&reply, HELPER_STATUS);
    out->date = frame_number(&reply, HELPER_DATE);
    out->age = frame_number(&reply, HELPER_AGE);
    out->was_resent = reply.field[HELPER_RESENT].data != NULL;
    out->body = reply.field[HELPER_BODY];
    return true;
}

const struct reply *https_post_all(struct error *error, const struct deadline *deadline,
                                   const struct connection *connection, const char *url, const struct list *bodies)
{
    struct reply *replies = xalloc(bodies->count * sizeof(*replies));
    const struct request request = {.url = url, .content_type = CONTENT_JSON};
    struct frame frame;

    if (call(error, deadline, true, connection, &request, bytes_pack(bodies), &frame) != FAULT_NONE)
        return NULL;

    const struct list outcomes = bytes_unpack(frame.field[HELPER_BODY]);
    if (outcomes.count != 2 * bodies->count) {
        error_set(error, REASON_UNAVAILABLE, "%s: the helper did not give one reply for each request", url);
        return NULL;
    }
    for (size_t i = 0; i < bodies->count; i++)
        replies[i] = (struct reply){.status = (int)strtol(outcomes.at[2 * i], NULL, 10),
                                    .body = bytes_of(outcomes.at[2 * i + 1])};
    return replies;
}

const json_t *https_json(struct error *error, const char *url, const struct reply *reply)
{
    if (reply->status == 0) {
        error_set(error, REASON_UNAVAILABLE, "%s: %s", url, reply->body.data);
        return NULL;
    }

    const json_t *body =
        json_read_object(error, bytes_without_bom(reply->body), REASON_UNAVAILABLE, xformat("%s: the reply", url));
    if (reply->status == 200 || reply->status == 201)
        return body;

    /* Kubernetes says `message`; OAuth says `error`. */
    const char *said = json_text(body, "message"), *description = json_text(body, "error_description");
    const char *detail = xformat("%s: HTTP %d", url, reply->status);
    if (!said)
        said = json_text(body, "error");
    if (said)
        detail = xformat("%s: %.300s", detail, said);
    if (description)
        detail = xformat("%s: %.300s", detail, description);
    error_set(error, REASON_UNAVAILABLE, "%s", detail);
    if (reply->status / 100 == 3)
        error_advise(error, "a redirect is never followed, so give the final URL");
    return NULL;
}
