/* init --issuer: a provider's discovery document, and what is known of its kind. */
#include <string.h>

#include "cli/init/init.h"
#include "common/util/text.h"
#include "host/config/config.h"
#include "host/issuer/issuer.h"

#define GOOGLE_HOST "accounts.google.com"
#define NEXT_LINE "\n    # "

/* A member of the discovery document that shows which provider wrote it. */
struct mark {
    const char *member, *ending;
    enum {
        ANY_START,
        STARTS_WITH_ISSUER,
    } start;
};

struct provider_profile {
    const char *name;
    struct mark marks[2]; /* one is enough */
    const char *comment;
    const char *username_claim, *groups_claim;
    const char *scopes;    /* for these claims, where the default would not do */
    const char *condition; /* of the example binding; by default a group or a user */
    bool for_ci;           /* a CI job chooses its audience, and no client is registered */
};

static const struct provider_profile providers[] = {
    {"github",
     {{"issuer", "//token.actions.githubusercontent.com", ANY_START}, {"issuer", "/_services/token", ANY_START}},
     "GitHub Actions. Any repository can get a token with any audience, so each binding must name one.",
     "sub",
     .condition = "claims: {repository: OWNER/NAME, ref: refs/heads/main}",
     .for_ci = true},
    {"gitlab",
     {{"issuer", "//gitlab.com", ANY_START}, {"jwks_uri", "/oauth/discovery/keys", ANY_START}},
     "GitLab CI. Any project can get a token with any audience, so each binding must name one.",
     "sub",
     .condition = "claims: {project_path: GROUP/NAME, ref_type: branch, ref: main, ref_protected: true}",
     .for_ci = true},
    {"google",
     {{"issuer", "//" GOOGLE_HOST, ANY_START}},
     "Google. Anyone can get a token, so each binding must name users or a Workspace domain (hd)." NEXT_LINE
     "Its tokens have no groups.",
     "email",
     .condition = "claims: {hd: DOMAIN, email: NAME@DOMAIN}"},
    {"entra",
     {{"jwks_uri", "/discovery/v2.0/keys", ANY_START}, {"jwks_uri", "/common/discovery/keys", ANY_START}},
     "Entra ID. oid is the user's object ID, which needs the scope profile; a name can pass to another "
     "person." NEXT_LINE
     "Groups are object IDs too, once the application has a groups claim. For app roles, use roles.",
     "oid",
     .groups_claim = "groups",
     .scopes = "profile"},
    {"keycloak",
     {{"jwks_uri", "/protocol/openid-connect/certs", ANY_START}},
     "Keycloak. If the realm lets people choose or edit their usernames, use sub instead." NEXT_LINE
     "Groups need a Group Membership mapper on the client; with full paths they look like /parent/child.",
     "preferred_username",
     .groups_claim = "groups"},
    {"dex",
     {{"issuer", "/dex", ANY_START}, {"device_authorization_endpoint", "/device/code", STARTS_WITH_ISSUER}},
     "Dex. Clients must ask for the scopes email and groups.",
     "email",
     .groups_claim = "groups",
     .scopes = "email, groups"},
};

static bool has_mark(const json_t *document, const struct mark *mark)
{
    if (!mark->member)
        return false;

    const char *text = json_text(document, mark->member);
    if (mark->start == STARTS_WITH_ISSUER)
        return text_is(text, text_url_join(json_text(document, "issuer"), mark->ending));
    return text && text_ends(text, mark->ending);
}

static struct provider_profile recognise(const json_t *document)
{
    struct list claims = {0};

    for (size_t i = 0; i < COUNT(providers); i++)
        for (size_t j = 0; j < COUNT(providers[i].marks); j++)
            if (has_mark(document, &providers[i].marks[j]))
                return providers[i];
    json_to_list(json_object_get(document, "claims_supported"), &claims);
    if (list_has(&claims, "job_workflow_ref")) /* GitHub, under an enterprise's own URL */
        return providers[0];

    struct provider_profile unknown = {
        .name = writer_url_host(json_text(document, "issuer")),
        .comment = "These claims are among those that the provider lists. Its tokens may need scopes for them.",
        .username_claim = "sub",
        .condition = writer_shared_issuer_condition(json_text(document, "issuer")),
    };
    if (list_has(&claims, "email") && list_has(&claims, "email_verified"))
        unknown.username_claim = "email";
    if (list_has(&claims, "groups"))
        unknown.groups_claim = "groups";
    return unknown;
}

/* `given` may lack or add a trailing slash, or be the URL of the document itself. */
static const json_t *discover(struct error *error, const char *given, const char *ca)
{
    const struct deadline deadline = deadline_after(INIT_TIMEOUT_MS);
    const char *url = text_ends(given, DISCOVERY_PATH) ? given : text_url_join(given, DISCOVERY_PATH);
    struct reply reply;

    if (!https_send(error, &deadline, &(struct connection){.ca = ca}, &(struct request){.url = url}, &reply)) {
        if (!error->fix)
            error_advise(error, "check the URL; for a private CA, give --ca-file");
        return NULL;
    }

    const json_t *document = https_json(error, url, &reply);
    if (!document)
        return NULL;

    const char *issuer = oauth_endpoint(error, document, "issuer");
    if (!issuer || !oauth_endpoint(error, document, "jwks_uri"))
        return NULL;
    if (text_is(text_url_join(issuer, DISCOVERY_PATH), url))
        return document;

    error_set(error, REASON_CONFIG, "%s names another issuer, %s", url, issuer);
    if (strstr(issuer, "{tenantid}"))
        error_advise(error, "give --issuer with your own tenant's ID in place of {tenantid}");
    else
        error_advise(error, "if that is the one you mean, give it as --issuer");
    return NULL;
}

/* A job chooses its audience, which is then a URL. People have a client that is registered at the provider. */
static bool is_for_people(const struct provider_profile *provider, const char *issuer, const char *audience)
{
    if (provider->for_ci || (audience && strstr(audience, "://")))
        return false;
    return !shared_issuer_example(issuer) || text_is(issuer, "https://" GOOGLE_HOST);
}

static void write_bound_client(struct config_writer *writer, const char *client_id)
{
    if (client_id)
        writer_line(writer, "    # The client for pam-k8s-oidc login.");
    else
        writer_line(writer, "    # Register a client for pam-k8s-oidc login at the provider, and put its ID here.");
    writer_line(writer, "    # Nothing else may accept its tokens, and its device grant must be off.");
    writer_key(writer, "boundClientId", client_id ? client_id : "pam-k8s-oidc");
    writer_line(writer,
                "    # Each name by which people reach this host, such as ssh://" HOSTNAME_VARIABLE ".example.com.\n"
                "    boundTo: [\"ssh://" HOSTNAME_VARIABLE "\"]");
}

static void write_job_audience(struct config_writer *writer, const char *audience)
{
    writer_line(writer, "    # The audience that a job asks for.");
    writer_key(writer, "clientId", audience ? audience : writer_host_audience());
}

static void write_device_flow(struct config_writer *writer, const char *name, const char *scopes)
{
    writer_line(writer, "    # For browser sign-in, with a second client and the module argument device=%s:", name);
    if (scopes)
        writer_line(writer, "    #deviceFlow: {clientId: BROWSER_CLIENT, scopes: [%s]}", scopes);
    else
        writer_line(writer, "    #deviceFlow: {clientId: BROWSER_CLIENT}");
}

static const char *example_condition(const struct provider_profile *provider, const char *prefix)
{
    if (provider->condition)
        return provider->condition;
    if (provider->groups_claim)
        return xformat("groups: [\"%sGROUP\"]", prefix);
    return xformat("users: [\"%sNAME\"]", prefix);
}

bool init_issuer(struct config_writer *writer, const struct init_request *request)
{
    struct error *error = writer->error;
    const json_t *document = discover(error, request->issuer, request->ca);

    if (!document)
        return false;
    writer_line(writer, "issuers:");

    const struct provider_profile provider = recognise(document);
    const char *issuer = json_text(document, "issuer"), *name = writer_name(writer, provider.name);
    /* Names that start with "system:" are Kubernetes' own. */
    const char *prefix = xformat("%s:", text_is(name, "system") ? "oidc" : name);
    bool for_people = is_for_people(&provider, issuer, request->audience);

    writer_key(writer, "issuerUrl", issuer);
    if (text_is(issuer, "https://" GOOGLE_HOST))
        writer_line(writer, "    issuerAliases: [" GOOGLE_HOST "]");
    if (for_people)
        write_bound_client(writer, request->audience);
    else
        write_job_audience(writer, request->audience);
    writer_line(writer, "    # %s", provider.comment);
    writer_username(writer, provider.username_claim);
    writer_key(writer, "usernamePrefix", prefix);
    writer_key(writer, "groupsClaim", provider.groups_claim);
    if (provider.groups_claim)
        writer_key(writer, "groupsPrefix", prefix);
    if (for_people && json_text(document, "device_authorization_endpoint"))
        write_device_flow(writer, name, provider.scopes);
    if (request->ca)
        writer_ca(writer, request->ca);
    writer_line(writer, "%s", "");
    writer_example(writer, name, example_condition(&provider, prefix));
    return true;
}
