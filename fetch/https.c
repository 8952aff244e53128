/* Makes one HTTPS request, or posts many bodies to one URL over a few connections, by the deadline. */
#include <errno.h>
#include <openssl/crypto.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/nolibs/clock.h"
#include "common/nolibs/subprocess.h"
#include "common/util/text.h"
#include "fetch/fetch.h"

enum {
    FIRST_RETRY_MS = 100,
    LONGEST_RETRY_MS = 1000,
    LONGEST_POLL_MS = 100, /* libcurl 7.88 can miss its own timer, and then never tries a name's next address */
    MAX_CONNECTIONS = 16,
    CALLS_PER_CONNECTION = 8, /* with fewer, one more handshake costs more than it saves */
};

/* One request, over all its tries. */
struct call {
    const char *body; /* NULL for a GET */
    struct frame reply;
    int64_t next_try_ms, backoff_ms;
    int64_t retry; /* an `enum retry` */
    int times_sent;
    bool was_broken, undecodable;
};

/* A connection, and the call that is using it. */
struct http_connection {
    struct deadline deadline;
    CURL *curl;
    struct call *call; /* or NULL */
    bool running;      /* else the call waits for its next try */
    struct buffer body;
    size_t received;        /* headers too, since they can also go on for ever */
    const char *date, *age; /* the reply's headers of these names, or NULL */
    char error[CURL_ERROR_SIZE];
};

/* Holds the open connections from one request to the next. */
static CURLM *idle_multi;

static bool count_received(struct http_connection *connection, size_t size)
{
    connection->received += size;
    return connection->received <= MAX_REPLY_BYTES;
}

static bool starts_with(const char *data, size_t size, const char *start)
{
    return size >= strlen(start) && strncasecmp(data, start, strlen(start)) == 0;
}

static void keep_first(const char **value, const char *line, size_t size, const char *name)
{
    if (!*value && starts_with(line, size, name))
        *value = text_slice(line + strlen(name), size - strlen(name));
}

static size_t on_header(const char *data, size_t size, size_t count, void *context)
{
    struct http_connection *connection = context;

    if (starts_with(data, size * count, "HTTP/")) /* what came before was a proxy's reply, or a 1xx */
        connection->date = connection->age = NULL;
    keep_first(&connection->date, data, size * count, "Date:");
    keep_first(&connection->age, data, size * count, "Age:");
    if (!count_received(connection, size * count))
        return 0;
    return size * count;
}

static size_t on_body(const char *data, size_t size, size_t count, void *context)
{
    struct http_connection *connection = context;

    if (!count_received(connection, size * count))
        return 0;
    buffer_add(&connection->body, data, size * count);
    return size * count;
}

/* Counts POSTs. It also sees the try that libcurl adds by itself, when a connection that it used before breaks. */
static int on_traffic(CURL *curl, curl_infotype type, char *data, size_t size,
                      void *context) /* NOLINT: libcurl's type */
{
    const struct http_connection *connection = context;

    (void)curl;
    if (type == CURLINFO_HEADER_OUT && starts_with(data, size, "POST "))
        connection->call->times_sent++;
    return 0;
}

static bool open_connection(struct deadline deadline, const struct frame *request, struct http_connection *connection)
{
    CURL *curl = handle_new(request);

    *connection = (struct http_connection){.deadline = deadline, .curl = curl};
    if (!curl)
        return false;
    /* CURLOPT_VERBOSE makes libcurl describe each certificate, which takes time. */
    if (request->field[HELPER_RESENT].data &&
        (curl_easy_setopt(curl, CURLOPT_DEBUGFUNCTION, on_traffic) ||
         curl_easy_setopt(curl, CURLOPT_DEBUGDATA, connection) || curl_easy_setopt(curl, CURLOPT_VERBOSE, 1L)))
        return false;
    return !curl_easy_setopt(curl, CURLOPT_PRIVATE, connection) &&
           !curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, connection->error) &&
           !curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header) &&
           !curl_easy_setopt(curl, CURLOPT_HEADERDATA, connection) &&
           !curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body) &&
           !curl_easy_setopt(curl, CURLOPT_WRITEDATA, connection);
}

static bool start_try(CURLM *multi, struct http_connection *connection)
{
    const struct call *call = connection->call;
    int64_t left_ms = connection->deadline.end_ms - clock_steady_ms();

    connection->body = (struct buffer){0};
    connection->received = 0;
    connection->running = true;
    if (left_ms < 1)
        left_ms = 1; /* 0 would mean libcurl's default */

    /* libcurl gives a name's first address half of this time, and then tries the next. */
    if (curl_easy_setopt(connection->curl, CURLOPT_CONNECTTIMEOUT_MS, (long)left_ms))
        return false;
    if (call->body && curl_easy_setopt(connection->curl, CURLOPT_POSTFIELDS, call->body))
        return false;
    /* Object stores send a file that was uploaded gzipped as it is, whether or not the client asks. */
    if (!call->body && curl_easy_setopt(connection->curl, CURLOPT_ACCEPT_ENCODING, call->undecodable ? NULL : "gzip"))
        return false;
    return curl_multi_add_handle(multi, connection->curl) == CURLM_OK;
}

static long status_of(const struct http_connection *connection)
{
    long status = 0;

    curl_easy_getinfo(connection->curl, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

static bool is_broken(const struct http_connection *connection, CURLcode result)
{
    long cause = 0;

    /* A reset can also arrive before connect() has returned. */
    if (result == CURLE_COULDNT_CONNECT && !curl_easy_getinfo(connection->curl, CURLINFO_OS_ERRNO, &cause))
        return cause == ECONNRESET;
    return result == CURLE_RECV_ERROR || result == CURLE_SEND_ERROR || result == CURLE_GOT_NOTHING ||
           result == CURLE_PARTIAL_FILE || result == CURLE_SSL_CONNECT_ERROR;
}

/* How long to wait before another try, or -1 for none. */
static int64_t retry_delay_ms(const struct http_connection *connection, CURLcode result)
{
    struct call *call = connection->call;
    curl_off_t seconds = 0;

    if (is_broken(connection, result) && !call->was_broken) {
        call->was_broken = true;
        return FIRST_RETRY_MS;
    }
    /* Some object stores send an invalid Content-Encoding, such as "UTF-8". */
    if (result == CURLE_BAD_CONTENT_ENCODING && !call->undecodable) {
        call->undecodable = true;
        return 0;
    }
    if (result == CURLE_OK && status_of(connection) / 100 == 5 && call->retry == RETRY_429_AND_5XX) {
        call->retry = RETRY_429;
        return LONGEST_RETRY_MS;
    }
    if (result != CURLE_OK || status_of(connection) != 429 || call->retry == RETRY_NO_STATUS)
        return -1;
    /* Some providers send OAuth's slow_down as a 429, and then it is for the caller to wait. */
    if (strstr(buffer_bytes(&connection->body).data, "\"slow_down\""))
        return -1;

    curl_easy_getinfo(connection->curl, CURLINFO_RETRY_AFTER, &seconds);
    if (seconds > MAX_TIMEOUT_SECONDS)
        return -1;
    if (seconds > 0)
        return seconds * 1000;
    call->backoff_ms = call->backoff_ms ? call->backoff_ms * 2 : FIRST_RETRY_MS;
    if (call->backoff_ms > LONGEST_RETRY_MS)
        call->backoff_ms = LONGEST_RETRY_MS;
    return call->backoff_ms;
}

static void report_timeout(struct frame *reply)
{
    fetch_report(reply, HELPER_ERROR, SUBPROCESS_TIMED_OUT);
}

static const char *error_in(const struct frame *reply)
{
    if (reply->field[HELPER_ERROR].data)
        return reply->field[HELPER_ERROR].data;
    return reply->field[HELPER_OWN_ERROR].data;
}

static void report_success(struct http_connection *connection, struct frame *reply)
{
    long age = connection->age ? strtol(connection->age, NULL, 10) : 0;

    frame_set_number(reply, HELPER_STATUS, status_of(connection));
    frame_set_flag(reply, HELPER_RESENT, connection->call->times_sent > 1);
    reply->field[HELPER_BODY] = buffer_bytes(&connection->body);
    if (connection->date)
        frame_set_number(reply, HELPER_DATE, curl_getdate(connection->date, NULL));
    /* A cache on the way keeps the first Date, and says how long it has kept it. */
    if (age > 0 && age <= INT32_MAX)
        frame_set_number(reply, HELPER_AGE, age);
}

static void report_curl_error(const struct http_connection *connection, CURLcode result, struct frame *reply)
{
    const char *text = connection->error;

    /* libcurl quotes a proxy URL that it cannot read, with its password. */
    if (!*text || strchr(text, '@'))
        text = curl_easy_strerror(result);
    if (result == CURLE_OUT_OF_MEMORY)
        fetch_report(reply, HELPER_OWN_ERROR, "%s", text);
    else if (result == CURLE_PEER_FAILED_VERIFICATION)
        fetch_report(reply, HELPER_ERROR,
                     "%s; check the host's name, and that caFile or the kubeconfig has the CA of its certificate",
                     text);
    else
        fetch_report(reply, HELPER_ERROR, "%s", text);
}

static void report(struct http_connection *connection, CURLcode result, struct frame *reply)
{
    if (result == CURLE_OPERATION_TIMEDOUT) {
        report_timeout(reply);
    } else if (connection->received > MAX_REPLY_BYTES && status_of(connection) / 100 == 4) {
        frame_set_number(reply, HELPER_STATUS, status_of(connection)); /* a refusal, however long its page */
        reply->field[HELPER_BODY] = bytes_of("");
    } else if (connection->received > MAX_REPLY_BYTES) {
        fetch_report(reply, HELPER_ERROR, "the reply is larger than the limit of %d bytes", MAX_REPLY_BYTES);
    } else if (result != CURLE_OK) {
        report_curl_error(connection, result, reply);
    } else {
        report_success(connection, reply);
    }
}

static void end_try(CURLM *multi, const CURLMsg *message)
{
    CURLcode result = message->data.result;
    char *private = NULL;

    curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &private);

    struct http_connection *connection = (void *)private;
    int64_t delay_ms = retry_delay_ms(connection, result);
    connection->call->next_try_ms = clock_steady_ms() + delay_ms;
    /* Do not try again just before the deadline. The time-out of that try would hide what the server said. */
    if (delay_ms < 0 || connection->call->next_try_ms + FIRST_RETRY_MS >= connection->deadline.end_ms) {
        report(connection, result, &connection->call->reply);
        connection->call = NULL;
    }
    connection->running = false;
    curl_multi_remove_handle(multi, connection->curl);
}

/* Hands the calls to the connections, until all have a reply or the time is up. False if libcurl fails. */
static bool drive(struct deadline deadline, CURLM *multi, struct http_connection *connections, size_t connection_count,
                  struct call *calls, size_t count)
{
    size_t next = 0;

    for (int64_t wait_ms; (wait_ms = deadline.end_ms - clock_steady_ms()) > 0;) {
        bool busy = false;
        int ignored;

        for (struct http_connection *connection = connections; connection < connections + connection_count;
             connection++) {
            if (!connection->call && next < count)
                connection->call = &calls[next++];
            if (!connection->call)
                continue;
            busy = true;
            if (connection->running)
                continue;

            int64_t early_ms = connection->call->next_try_ms - clock_steady_ms();
            if (early_ms <= 0 && !start_try(multi, connection))
                return false;
            if (early_ms > 0 && early_ms < wait_ms)
                wait_ms = early_ms;
        }
        if (!busy)
            break;
        if (wait_ms > LONGEST_POLL_MS)
            wait_ms = LONGEST_POLL_MS;
        if (curl_multi_poll(multi, NULL, 0, (int)wait_ms, NULL) || curl_multi_perform(multi, &ignored))
            return false;
        for (const CURLMsg *message; (message = curl_multi_info_read(multi, &ignored));)
            end_try(multi, message);
    }
    return true;
}

static CURLM *take_multi(void)
{
    CURLM *multi = idle_multi;

    idle_multi = NULL;
    if (multi)
        return multi;
    /* TLS fetches its ciphers by name, so OpenSSL's old table of them would only cost time. */
    OPENSSL_init_crypto(OPENSSL_INIT_NO_ADD_ALL_CIPHERS, NULL);
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        return NULL;
    return curl_multi_init();
}

/* The calls with their replies, or NULL with the error in `reply`. */
static struct call *perform(struct deadline deadline, const struct frame *request, const struct list *bodies,
                            struct frame *reply)
{
    size_t connection_count = 1 + bodies->count / CALLS_PER_CONNECTION;

    if (connection_count > MAX_CONNECTIONS)
        connection_count = MAX_CONNECTIONS;

    struct http_connection *connections = xalloc(connection_count * sizeof(*connections));
    struct call *calls = xalloc(bodies->count * sizeof(*calls));

    CURLM *multi = take_multi();
    bool ok = multi && !curl_multi_setopt(multi, CURLMOPT_MAXCONNECTS, (long)MAX_CONNECTIONS);
    for (size_t i = 0; ok && i < connection_count; i++)
        ok = open_connection(deadline, request, &connections[i]);
    for (size_t i = 0; ok && i < bodies->count; i++)
        calls[i] = (struct call){.body = bodies->at[i], .retry = frame_number(request, HELPER_RETRY)};
    if (!ok || !drive(deadline, multi, connections, connection_count, calls, bodies->count)) {
        fetch_report(reply, HELPER_OWN_ERROR, "libcurl does not accept the request");
        return NULL;
    }

    idle_multi = multi;
    for (struct call *call = calls; call < calls + bodies->count; call++) {
        if (call->reply.field[HELPER_STATUS].data || error_in(&call->reply))
            continue;
        report_timeout(&call->reply);
        idle_multi = NULL; /* the call is still in it, and removing it could wait for a name lookup */
    }
    return calls;
}

static void fetch_one(struct deadline deadline, const struct frame *request, struct frame *reply)
{
    const void *body = request->field[HELPER_BODY].data;
    const struct call *call = perform(deadline, request, &(struct list){.at = &body, .count = 1}, reply);

    if (call)
        *reply = call->reply;
}

static void fetch_batch(struct deadline deadline, const struct frame *request, struct frame *reply)
{
    const struct list bodies = bytes_unpack(request->field[HELPER_BODY]);
    struct list outcomes = {0};

    const struct call *calls = perform(deadline, request, &bodies, reply);
    for (size_t i = 0; calls && i < bodies.count; i++) {
        const struct frame *outcome = &calls[i].reply;
        const char *error = error_in(outcome);

        if (error) {
            list_add(&outcomes, "");
            list_add(&outcomes, error);
        } else {
            list_add(&outcomes, outcome->field[HELPER_STATUS].data);
            list_add(&outcomes, outcome->field[HELPER_BODY].data);
        }
    }
    reply->field[HELPER_BODY] = bytes_pack(&outcomes);
}

void fetch_https(struct deadline deadline, const struct frame *request, struct frame *reply)
{
    if (request->field[HELPER_IS_BATCH].data)
        fetch_batch(deadline, request, reply);
    else
        fetch_one(deadline, request, reply);
}
