/* One HTTPS request, by libcurl. Nothing here reads the environment, and the only files are the system's CA store. */
#include <curl/curl.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/clock.h"
#include "common/base/text.h"
#include "tools/fetch/fetch.h"

enum {
    RETRY_MS = 100
};

struct transfer {
    struct job *job;
    CURL *curl;
    CURLM *multi;
    struct buffer body;
    size_t received; /* headers too, since they can also go on for ever */
    char error[CURL_ERROR_SIZE];
};

static size_t on_header(const char *data, size_t size, size_t count, void *context)
{
    struct transfer *transfer = context;

    (void)data;
    transfer->received += size * count;
    return transfer->received <= MAX_REPLY_BYTES ? size * count : 0;
}

static size_t on_body(const char *data, size_t size, size_t count, void *context)
{
    struct transfer *transfer = context;

    return on_header(data, size, count, context) && buffer_add(transfer->job, &transfer->body, data, size * count)
               ? size * count
               : 0;
}

static bool add_header(struct job *job, struct curl_slist **headers, const char *name, const char *value)
{
    return !value || (!text_has_control(value) &&
                      (*headers = curl_slist_append(*headers, job_format(job, "%s: %s", name, value))));
}

static bool set_pem(CURL *curl, CURLoption option, struct bytes pem)
{
    struct curl_blob blob = {(void *)pem.data, pem.size, CURL_BLOB_COPY};

    return !pem.data || curl_easy_setopt(curl, option, &blob) == CURLE_OK;
}

/* libcurl checks the certificate against the URL's host. So the URL gets the name, and is routed to the real host. */
static bool set_server_name(struct transfer *transfer, const char *url, const char *name, struct curl_slist **headers)
{
    CURLU *parts = curl_url();
    char *host = NULL, *port = NULL, *renamed = NULL;
    struct job *job = transfer->job;

    if (!parts || curl_url_set(parts, CURLUPART_URL, url, 0) || curl_url_get(parts, CURLUPART_HOST, &host, 0) ||
        curl_url_get(parts, CURLUPART_PORT, &port, CURLU_DEFAULT_PORT) ||
        curl_url_set(parts, CURLUPART_HOST, strchr(name, ':') ? job_format(job, "[%s]", name) : name, 0) ||
        curl_url_get(parts, CURLUPART_URL, &renamed, 0))
        return false;

    struct curl_slist *route = curl_slist_append(NULL, job_format(job, "::%s:%s", host, port));
    return route && !curl_easy_setopt(transfer->curl, CURLOPT_CONNECT_TO, route) &&
           !curl_easy_setopt(transfer->curl, CURLOPT_URL, renamed) &&
           add_header(job, headers, "Host", job_format(job, "%s:%s", host, port));
}

/* The process ends after this one request, so nothing of libcurl's is freed. */
static bool configure(struct transfer *transfer, const struct frame *request)
{
    const struct bytes *field = request->field;
    const char *proxy = field[FRAME_PROXY].data;
    struct curl_slist *headers = NULL;
    struct job *job = transfer->job;
    CURL *curl = transfer->curl;

    if (!field[FRAME_URL].data || curl_easy_setopt(curl, CURLOPT_URL, field[FRAME_URL].data) ||
        curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "https") || curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 0L) ||
        curl_easy_setopt(curl, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2) ||
        curl_easy_setopt(curl, CURLOPT_SSL_VERIFYPEER, 1L) || curl_easy_setopt(curl, CURLOPT_SSL_VERIFYHOST, 2L) ||
        curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1) ||
        curl_easy_setopt(curl, CURLOPT_PROXY, proxy ? proxy : "") || curl_easy_setopt(curl, CURLOPT_NOPROXY, "") ||
        curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L) || curl_easy_setopt(curl, CURLOPT_KEYPASSWD, "") ||
        curl_easy_setopt(curl, CURLOPT_USERAGENT, "pam-k8s-oidc/" PACKAGE_VERSION) ||
        curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, transfer->error) ||
        curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header) ||
        curl_easy_setopt(curl, CURLOPT_HEADERDATA, transfer) ||
        curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body) || curl_easy_setopt(curl, CURLOPT_WRITEDATA, transfer))
        return false;
    if (field[FRAME_CA].data &&
        (curl_easy_setopt(curl, CURLOPT_CAINFO, NULL) || curl_easy_setopt(curl, CURLOPT_CAPATH, NULL)))
        return false;
    if (field[FRAME_CONTENT_TYPE].data &&
        (curl_easy_setopt(curl, CURLOPT_POSTFIELDS, field[FRAME_BODY].data ? field[FRAME_BODY].data : "") ||
         !(headers = curl_slist_append(headers, "Expect:"))))
        return false;
    return set_pem(curl, CURLOPT_CAINFO_BLOB, field[FRAME_CA]) &&
           set_pem(curl, CURLOPT_SSLCERT_BLOB, field[FRAME_CERTIFICATE]) &&
           set_pem(curl, CURLOPT_SSLKEY_BLOB, field[FRAME_KEY]) &&
           add_header(job, &headers, "Content-Type", field[FRAME_CONTENT_TYPE].data) &&
           add_header(job, &headers, "Authorization", field[FRAME_AUTHORIZATION].data) &&
           (!field[FRAME_SERVER_NAME].data ||
            set_server_name(transfer, field[FRAME_URL].data, field[FRAME_SERVER_NAME].data, &headers)) &&
           !curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers) && !job->starved;
}

static CURLcode perform(struct transfer *transfer)
{
    int running = 1, left;

    transfer->body = (struct buffer){0};
    transfer->received = 0;
    if (curl_multi_add_handle(transfer->multi, transfer->curl) != CURLM_OK)
        return CURLE_OUT_OF_MEMORY;
    while (curl_multi_perform(transfer->multi, &running) == CURLM_OK && running) {
        int slice = fetch_slice_ms(transfer->job);

        if (slice == 0)
            return CURLE_OPERATION_TIMEDOUT;
        curl_multi_poll(transfer->multi, NULL, 0, slice, NULL);
        fetch_tick();
    }

    const CURLMsg *message = curl_multi_info_read(transfer->multi, &left);
    CURLcode result = message ? message->data.result : CURLE_OUT_OF_MEMORY;
    curl_multi_remove_handle(transfer->multi, transfer->curl);
    return result;
}

static long status_of(const struct transfer *transfer)
{
    long status = 0;

    curl_easy_getinfo(transfer->curl, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

/* After a 429 or a broken connection, waits and returns true, unless the server asks for more time than is left. */
static bool wait_to_retry(const struct transfer *transfer, CURLcode result)
{
    bool broken = result == CURLE_RECV_ERROR || result == CURLE_SEND_ERROR || result == CURLE_GOT_NOTHING ||
                  result == CURLE_PARTIAL_FILE || result == CURLE_SSL_CONNECT_ERROR;
    curl_off_t seconds = 0;
    long cause = 0;

    /* A reset can also arrive before connect() has returned. */
    if (result == CURLE_COULDNT_CONNECT && !curl_easy_getinfo(transfer->curl, CURLINFO_OS_ERRNO, &cause))
        broken = cause == ECONNRESET;
    if (!broken && (result != CURLE_OK || status_of(transfer) != 429))
        return false;
    /* Some providers send OAuth's slow_down as a 429, and then it is for the caller to wait. */
    if (!broken && transfer->body.size && strstr(buffer_bytes(&transfer->body).data, "\"slow_down\""))
        return false;
    if (!broken)
        curl_easy_getinfo(transfer->curl, CURLINFO_RETRY_AFTER, &seconds);
    if (seconds > MAX_TIMEOUT_SECONDS)
        return false;

    int64_t until = clock_steady_ms() + (seconds > 0 ? seconds * 1000 : RETRY_MS);
    if (until >= transfer->job->deadline_ms)
        return false;
    for (int64_t left; (left = until - clock_steady_ms()) > 0; fetch_tick())
        clock_sleep_ms(left < TICK_MS ? left : TICK_MS);
    return true;
}

static void report(struct transfer *transfer, CURLcode result, struct frame *reply)
{
    struct job *job = transfer->job;
    struct curl_header *date, *age;

    if (result == CURLE_OPERATION_TIMEDOUT) {
        fetch_report_timeout(job, reply);
    } else if (transfer->received > MAX_REPLY_BYTES) {
        fetch_report(job, reply, FRAME_ERROR, "the reply is larger than the limit of %d bytes", MAX_REPLY_BYTES);
    } else if (result != CURLE_OK) {
        if (strchr(transfer->error, '@')) /* libcurl quotes a proxy URL that it cannot read, password and all */
            *transfer->error = '\0';
        fetch_report(job, reply, result == CURLE_OUT_OF_MEMORY ? FRAME_OWN_ERROR : FRAME_ERROR, "%s%s",
                     *transfer->error ? transfer->error : curl_easy_strerror(result),
                     result == CURLE_PEER_FAILED_VERIFICATION
                         ? "; check the host's name, and that caFile or the kubeconfig has the CA of its certificate"
                         : "");
    } else {
        frame_set_number(job, reply, FRAME_STATUS, status_of(transfer));
        reply->field[FRAME_BODY] = buffer_bytes(&transfer->body);
        /* A cache on the way keeps the first Date, and says how long it has kept it. */
        long kept = curl_easy_header(transfer->curl, "Age", 0, CURLH_HEADER, -1, &age) == CURLHE_OK
                        ? strtol(age->value, NULL, 10)
                        : 0;
        if (curl_easy_header(transfer->curl, "Date", 0, CURLH_HEADER, -1, &date) == CURLHE_OK)
            frame_set_number(job, reply, FRAME_DATE, curl_getdate(date->value, NULL));
        if (kept > 0 && kept <= INT32_MAX)
            frame_set_number(job, reply, FRAME_AGE, kept);
    }
}

void fetch_https(struct job *job, const struct frame *request, struct frame *reply)
{
    struct transfer transfer = {.job = job};

    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK || !(transfer.curl = curl_easy_init()) ||
        !(transfer.multi = curl_multi_init()) || !configure(&transfer, request)) {
        fetch_report(job, reply, FRAME_OWN_ERROR, "libcurl does not accept the request");
        return;
    }

    CURLcode result = perform(&transfer);
    if (wait_to_retry(&transfer, result))
        result = perform(&transfer);
    report(&transfer, result, reply);
}
