/* Sets up libcurl for a request. Nothing here reads the environment, and the only files are the system's CA store. */
#include <openssl/ssl.h>
#include <string.h>
#include <strings.h>

#include "common/util/text.h"
#include "fetch/fetch.h"

static bool add_header(struct curl_slist **headers, const char *name, const char *value)
{
    if (!value)
        return true;
    if (text_has_control(value))
        return false;
    *headers = curl_slist_append(*headers, xformat("%s: %s", name, value));
    return *headers != NULL;
}

static bool set_pem(CURL *curl, CURLoption option, struct bytes pem)
{
    struct curl_blob blob = {.data = (void *)pem.data, .len = pem.size, .flags = CURL_BLOB_COPY};

    if (!pem.data)
        return true;
    return curl_easy_setopt(curl, option, &blob) == CURLE_OK;
}

/* Adds every certificate in the text. Each is trusted by itself, even if it is an intermediate CA. */
static bool fill_store(X509_STORE *store, const struct bytes *pem)
{
    BIO *input = BIO_new_mem_buf(pem->data, (int)pem->size);

    if (!input)
        return false;

    STACK_OF(X509_INFO) *items = PEM_X509_INFO_read_bio(input, NULL, NULL, (char[]){""});
    bool ok = true, has_certificate = false;
    for (int i = 0; ok && i < sk_X509_INFO_num(items); i++) {
        X509 *certificate = sk_X509_INFO_value(items, i)->x509;

        if (!certificate)
            continue;
        has_certificate = true;
        ok = X509_STORE_add_cert(store, certificate);
    }
    sk_X509_INFO_pop_free(items, X509_INFO_free);
    BIO_free(input);
    if (!ok || !has_certificate)
        return false;
    return X509_STORE_set_flags(store, X509_V_FLAG_PARTIAL_CHAIN);
}

static bool is_https(const char *url)
{
    return url && strncasecmp(url, "https://", strlen("https://")) == 0;
}

/* Until an https proxy has accepted CONNECT, the handshake is with the proxy. The system's CAs vouch for the proxy. */
static bool is_for_proxy(CURL *curl, const struct frame *request)
{
    long status = 0;

    if (!is_https(request->field[HELPER_PROXY].data))
        return false;
    if (curl_easy_getinfo(curl, CURLINFO_HTTP_CONNECTCODE, &status) != CURLE_OK)
        return false;
    return status / 100 != 2;
}

/* libcurl takes a CA from memory only since 7.77. A verify store also hides any CA that libcurl adds by itself. */
static CURLcode trust_only_our_ca(CURL *curl, void *context, void *data)
{
    const struct frame *request = data;

    if (is_for_proxy(curl, request))
        return CURLE_OK;

    X509_STORE *store = X509_STORE_new();
    bool ok = store && fill_store(store, &request->field[HELPER_CA]) &&
              SSL_CTX_set1_verify_cert_store((SSL_CTX *)context, store);
    X509_STORE_free(store);
    return ok ? CURLE_OK : CURLE_SSL_CACERT_BADFILE;
}

static bool set_ca(CURL *curl, const struct frame *request)
{
    if (!request->field[HELPER_CA].data)
        return true;
    return !curl_easy_setopt(curl, CURLOPT_CAINFO, NULL) && !curl_easy_setopt(curl, CURLOPT_CAPATH, NULL) &&
           !curl_easy_setopt(curl, CURLOPT_SSL_CTX_FUNCTION, trust_only_our_ca) &&
           !curl_easy_setopt(curl, CURLOPT_SSL_CTX_DATA, request);
}

/* No redirect is followed, so the URL's own scheme is the only one. */
static bool set_url(CURL *curl, const char *url)
{
    if (!is_https(url))
        return false;
    return !curl_easy_setopt(curl, CURLOPT_URL, url) && !curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 0L);
}

/* libcurl checks the certificate against the URL's host. So the URL gets the name, and is routed to the real host. */
static bool set_server_name(CURL *curl, const char *url, const char *name, struct curl_slist **headers)
{
    CURLU *parts = curl_url();
    char *host = NULL, *port = NULL, *renamed = NULL;

    if (strchr(name, ':')) /* an IPv6 address */
        name = xformat("[%s]", name);
    if (!parts || curl_url_set(parts, CURLUPART_URL, url, 0))
        return false;
    if (curl_url_get(parts, CURLUPART_HOST, &host, 0) || curl_url_get(parts, CURLUPART_PORT, &port, CURLU_DEFAULT_PORT))
        return false;
    if (curl_url_set(parts, CURLUPART_HOST, name, 0) || curl_url_get(parts, CURLUPART_URL, &renamed, 0))
        return false;

    struct curl_slist *route = curl_slist_append(NULL, xformat("::%s:%s", host, port));
    if (!route || curl_easy_setopt(curl, CURLOPT_CONNECT_TO, route))
        return false;
    if (curl_easy_setopt(curl, CURLOPT_URL, renamed))
        return false;
    return add_header(headers, "Host", xformat("%s:%s", host, port));
}

/* The options that are the same for every request. */
static bool set_fixed_options(CURL *curl)
{
    return !curl_easy_setopt(curl, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2) &&
           !curl_easy_setopt(curl, CURLOPT_SSL_VERIFYPEER, 1L) && !curl_easy_setopt(curl, CURLOPT_SSL_VERIFYHOST, 2L) &&
           !curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1) &&
           !curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L) && !curl_easy_setopt(curl, CURLOPT_KEYPASSWD, "") &&
           !curl_easy_setopt(curl, CURLOPT_USERAGENT, "pam-k8s-oidc/" PACKAGE_VERSION);
}

/* Both options are always set. Otherwise libcurl would take them from the environment. */
static bool set_proxy(CURL *curl, const char *proxy)
{
    return !curl_easy_setopt(curl, CURLOPT_PROXY, proxy ? proxy : "") && !curl_easy_setopt(curl, CURLOPT_NOPROXY, "");
}

CURL *handle_new(const struct frame *request)
{
    const struct bytes *field = request->field;
    const char *url = field[HELPER_URL].data, *server_name = field[HELPER_SERVER_NAME].data;
    struct curl_slist *headers = NULL;
    CURL *curl = curl_easy_init();

    if (!curl || !set_url(curl, url))
        return NULL;
    if (!set_fixed_options(curl) || !set_proxy(curl, field[HELPER_PROXY].data))
        return NULL;
    if (field[HELPER_METHOD].data && curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, field[HELPER_METHOD].data))
        return NULL;
    if (field[HELPER_CONTENT_TYPE].data) {
        headers = curl_slist_append(headers, "Expect:"); /* do not wait for "100 Continue" */
        if (!headers)
            return NULL;
    }
    if (!set_ca(curl, request))
        return NULL;
    if (!set_pem(curl, CURLOPT_SSLCERT_BLOB, field[HELPER_CERTIFICATE]))
        return NULL;
    if (!set_pem(curl, CURLOPT_SSLKEY_BLOB, field[HELPER_KEY]))
        return NULL;
    if (!add_header(&headers, "Content-Type", field[HELPER_CONTENT_TYPE].data))
        return NULL;
    if (!add_header(&headers, "Authorization", field[HELPER_AUTHORIZATION].data))
        return NULL;
    if (server_name && !set_server_name(curl, url, server_name, &headers))
        return NULL;
    if (curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers))
        return NULL;
    return curl;
}
