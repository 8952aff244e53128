#include "common/device/client.h"

#include "common/base/text.h"

struct oauth_client oauth_client(struct job *job, struct connection connection, const json_t *discovery, const char *id,
                                 const char *secret)
{
    struct oauth_client client = {connection, job_format(job, "client_id=%s", text_form_encode(job, id)), NULL};
    struct list methods = {0};

    if (!secret)
        return client;
    client.secret = secret;
    secret = text_form_encode(job, secret);
    json_to_list(job, json_object_get(discovery, "token_endpoint_auth_methods_supported"), &methods);
    if (list_has(&methods, "client_secret_post") && !list_has(&methods, "client_secret_basic")) {
        client.form = job_format(job, "%s&client_secret=%s", client.form, secret);
    } else {
        const char *pair = job_format(job, "%s:%s", text_form_encode(job, id), secret);

        client.connection.authorization = job_format(job, "Basic %s", base64_encode(job, bytes_of(pair)));
    }
    return client;
}

bool oauth_post(struct job *job, const struct oauth_client *client, const char *url, const char *fields,
                struct reply *out)
{
    const struct request request = {url, CONTENT_FORM, job_format(job, "%s&%s", fields, client->form), client->secret};

    return https_send(job, &client->connection, &request, out);
}
