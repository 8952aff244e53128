#include "common/helper/https.h"

#include <string.h>

#include "common/base/file.h"
#include "common/base/text.h"
#include "common/helper/helper.h"

/* Blotting anything shorter could hit the reply's own words, and a stranger chooses a token's pieces. */
enum {
    MIN_SECRET_BYTES = 8,
    MIN_PIECE_BYTES = 32,
};

bool https_is_ca(const char *text)
{
    return strstr(text, "CERTIFICATE-----\n") || strstr(text, "CERTIFICATE-----\r");
}

const char *https_read_ca(struct job *job, const char *path)
{
    const char *text = file_read_text(job, path);

    if (!text || https_is_ca(text))
        return text;
    job_fail(job, REASON_CONFIG, "%s holds no PEM certificate", path);
    return NULL;
}

/* Servers echo what they were sent: TokenReview always does, and an error page may. */
static void blot(struct bytes *body, const char *secret)
{
    size_t size = strlen(secret);
    char *at = (char *)body->data; /* the job's own copy */
    const char *end = body->data + body->size;

    while (size >= MIN_SECRET_BYTES && (at = memmem(at, (size_t)(end - at), secret, size)))
        at = (char *)memset(at, '*', size) + size;
}

/* Each piece of a JWS by itself, so that a server which quotes only one leaks nothing either. */
static void blot_pieces(struct job *job, struct bytes *body, const char *secret)
{
    struct list pieces = {0};

    blot(body, secret);
    text_split(job, secret, ".", &pieces);
    if (pieces.count == 3 && text_after(secret, "eyJ"))
        for (size_t i = 0; i < pieces.count; i++)
            if (strlen(pieces.at[i]) >= MIN_PIECE_BYTES)
                blot(body, pieces.at[i]);
}

bool https_send(struct job *job, const struct connection *connection, const struct request *request, struct reply *out)
{
    const char *credential = connection->authorization ? strchr(connection->authorization, ' ') : NULL;
    struct frame reply, frame = {{
                            [FRAME_URL] = bytes_of(request->url),
                            [FRAME_CONTENT_TYPE] = bytes_of(request->content_type),
                            [FRAME_BODY] = bytes_of(request->body),
                            [FRAME_AUTHORIZATION] = bytes_of(connection->authorization),
                            [FRAME_CA] = bytes_of(connection->ca),
                            [FRAME_CERTIFICATE] = bytes_of(connection->certificate),
                            [FRAME_KEY] = bytes_of(connection->key),
                            [FRAME_PROXY] = bytes_of(connection->proxy),
                            [FRAME_SERVER_NAME] = bytes_of(connection->server_name),
                        }};

    *out = (struct reply){.body = bytes_of("")};
    if (!helper_call(job, MODE_HTTPS, &frame, &reply)) {
        job_prefix(job, request->url);
        return false;
    }
    out->status = (int)frame_number(&reply, FRAME_STATUS);
    out->date = frame_number(&reply, FRAME_DATE);
    out->age = frame_number(&reply, FRAME_AGE);
    if (reply.field[FRAME_BODY].data)
        out->body = reply.field[FRAME_BODY];
    if (credential)
        blot_pieces(job, &out->body, credential + 1);
    if (request->secret) {
        blot_pieces(job, &out->body, request->secret);
        blot(&out->body, text_form_encode(job, request->secret));
    }
    return !job->starved;
}

const json_t *https_json(struct job *job, const char *url, const struct reply *reply)
{
    const json_t *body = json_read_object(job, reply->body, REASON_UNAVAILABLE, job_format(job, "%s: the reply", url));

    if (reply->status == 200 || reply->status == 201)
        return body;

    /* Kubernetes says `message`; OAuth says `error`. */
    const char *said = json_text(body, "message") ? json_text(body, "message") : json_text(body, "error");
    const char *more = json_text(body, "error_description");
    job_fail(job, REASON_UNAVAILABLE, "%s: HTTP %d%s%.300s%s%.300s", url, reply->status, said ? ": " : "",
             said ? said : "", more ? ": " : "", more ? more : "");
    if (reply->status / 100 == 3)
        job_advise(job, "a redirect is never followed, so give the final URL");
    return NULL;
}

const json_t *https_get_json(struct job *job, const struct connection *connection, const char *url)
{
    struct reply reply;

    return https_send(job, connection, &(struct request){.url = url}, &reply) ? https_json(job, url, &reply) : NULL;
}
