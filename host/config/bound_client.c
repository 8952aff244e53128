/* This host's names and audiences: ${hostname}, boundClientId and boundTo. */
#include <arpa/inet.h>
#include <limits.h>
#include <unistd.h>

#include "common/nolibs/bounds.h"
#include "common/oidc/bound.h"
#include "common/util/text.h"
#include "host/config/config.h"
#include "host/config/schema.h"

/* ${hostname} */

const char *hostname_expand(const char *text, const char *hostname)
{
    struct list pieces = {0};

    for (const char *found = strstr(text, HOSTNAME_VARIABLE); found; found = strstr(text, HOSTNAME_VARIABLE)) {
        list_add(&pieces, text_slice(text, (size_t)(found - text)));
        text = found + strlen(HOSTNAME_VARIABLE);
    }
    list_add(&pieces, text);
    return list_join(&pieces, hostname);
}

/* Many hosts have a name such as "localhost.localdomain", and the kernel's own default is "(none)". */
static bool names_one_host(const char *name)
{
    return text_only(name, KUBE_NAME_BYTES "_") && !text_is(name, "localhost") && !text_after(name, "localhost.");
}

const char *hostname_infer(const char *pattern, const char *text)
{
    const char *variable = strstr(pattern, HOSTNAME_VARIABLE);

    if (!variable)
        return NULL;

    const char *rest = text_after(text, text_slice(pattern, (size_t)(variable - pattern)));
    for (size_t size = 1; rest && size <= HOST_NAME_MAX && rest[size - 1]; size++) {
        const char *name = text_slice(rest, size);

        if (names_one_host(name) && text_is(hostname_expand(pattern, name), text))
            return name;
    }
    return NULL;
}

/* What a shell, Helm, Jinja or Terraform was meant to fill in. */
static bool has_other_template(const char *text)
{
    static const char *const starts[] = {"${", "{{", "$(", "$hostname"};
    const char *rest = text_lowercase(hostname_expand(text, "name"));

    for (size_t i = 0; i < COUNT(starts); i++)
        if (strstr(rest, starts[i]))
            return true;
    return strstr(text, "$" HOSTNAME_VARIABLE) != NULL;
}

static bool find_hostname(struct error *error, const struct node *place, struct config *config)
{
    char name[HOST_NAME_MAX + 1] = "";

    gethostname(name, sizeof(name));
    config->hostname = text_lowercase(name);
    if (names_one_host(config->hostname))
        return true;
    return TREE_FAIL(error, place,
                     HOSTNAME_VARIABLE " would be \"%s\", which is not a name of this host alone; give the host a name "
                                       "of its own, as with hostnamectl set-hostname",
                     config->hostname);
}

/* Returns the text with ${hostname} replaced, or NULL. `place` is the text's key. */
static const char *resolve(struct error *error, struct config *config, const struct node *place, const char *text)
{
    if (has_other_template(text)) {
        tree_fail(error, place,
                  "%s holds a template that was not filled in, \"%s\", so all hosts would share this value; only "
                  "%s is replaced here",
                  place->text, text, HOSTNAME_VARIABLE);
        return NULL;
    }
    if (text_ends(text, "://") || strstr(text, "://.")) {
        tree_fail(error, place,
                  "%s has no host's name in \"%s\", so all hosts would share this value; if a shell wrote the file, "
                  "it may have removed %s: write <<'END' with quotes",
                  place->text, text, HOSTNAME_VARIABLE);
        return NULL;
    }
    if (!strstr(text, HOSTNAME_VARIABLE))
        return text;
    if (!config->hostname && !find_hostname(error, place, config))
        return NULL;
    return hostname_expand(text, config->hostname);
}

/* This changes the list in place, since authorizedParties is by default the same array as clientId. */
static bool resolve_all(struct error *error, struct config *config, const struct node *place, const struct list *texts)
{
    for (size_t i = 0; i < texts->count; i++) {
        if (text_is(place->text, "boundTo") && text_is(texts->at[i], ADDRESS_AUDIENCE))
            continue;
        texts->at[i] = resolve(error, config, place, texts->at[i]);
        if (!texts->at[i])
            return false;
    }
    return true;
}

bool hostname_resolve(struct error *error, struct config *config)
{
    FOR_EACH (const struct source *source, &config->sources) {
        const char *key = source->is_cluster ? "audiences" : "clientId";

        if (!resolve_all(error, config, tree_place(source->node, key), &source->audiences) ||
            !resolve_all(error, config, tree_place(source->node, "boundTo"), &source->bound_to))
            return false;
    }
    FOR_EACH (const struct binding *binding, &config->bindings) {
        struct rbac *rbac = (struct rbac *)binding->rbac;

        if (!rbac || !rbac->namespace)
            continue;
        rbac->namespace = resolve(error, config, tree_place(rbac->node, "namespace"), rbac->namespace);
        if (!rbac->namespace)
            return false;
    }
    return true;
}

/* boundClientId and boundTo */

static bool is_local_ipv4(struct in_addr address)
{
    in_addr_t number = ntohl(address.s_addr);

    return number >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET || number == INADDR_ANY;
}

/* Whether every machine takes this name or address for itself. */
static bool means_any_host(const char *name)
{
    struct in6_addr six;
    struct in_addr four;

    if (inet_aton(name, &four))
        return is_local_ipv4(four);
    if (inet_pton(AF_INET6, name, &six) == 1) {
        memcpy(&four, &six.s6_addr[sizeof(six) - sizeof(four)], sizeof(four));
        if (IN6_IS_ADDR_V4MAPPED(&six))
            return is_local_ipv4(four);
        return IN6_IS_ADDR_LOOPBACK(&six) || IN6_IS_ADDR_UNSPECIFIED(&six);
    }

    const struct list labels = text_split(name, ".");
    const void *local[] = {"localhost", "localhost4", "localhost6", "ip6-localhost", "ip6-loopback"};
    return list_shared(&labels, &(struct list){.at = local, .count = COUNT(local)}) != NULL;
}

/* Why boundTo cannot have this audience, and the fix; or NULL. */
static const char *audience_problem(const char *audience)
{
    size_t scheme_size = strspn(audience, LOWER DIGITS "+-");
    const char *name = text_after(audience + scheme_size, "://");

    if (strpbrk(audience, "*?"))
        return "is a pattern, and would let other hosts' tokens in; list each name of this host";
    if (strpbrk(audience, UPPER))
        return "has upper case, and clients send lower case; write it in lower case";
    if (scheme_size == 0 || !name)
        return "is not like ssh://NAME; put the scheme before the name";
    if (means_any_host(name))
        return "means every host to itself; give a name of this host alone";
    if (inet_pton(AF_INET6, name, &(struct in6_addr){0}) == 1)
        return NULL;
    if (strpbrk(name, ":[]"))
        return "has a port or brackets, and clients send neither; give only the name or the address";
    if (!text_only(name, KUBE_NAME_BYTES "_"))
        return "has more than a host's name; leave out any user, path or space";
    if (text_ends(name, "."))
        return "ends in a dot, and clients send none; remove it";
    return NULL;
}

struct list bound_audiences(const struct source *issuer, const struct list *addresses)
{
    struct list audiences = {0};

    FOR_EACH (const char *audience, &issuer->bound_to)
        if (!text_is(audience, ADDRESS_AUDIENCE))
            list_add(&audiences, audience);
    if (!list_has(&issuer->bound_to, ADDRESS_AUDIENCE))
        return audiences;
    FOR_EACH (const char *address, addresses) {
        const char *audience = xformat(SSH_SCHEME "%s", address);

        if (!audience_problem(audience))
            list_add(&audiences, audience);
    }
    return audiences;
}

bool finish_clients(struct error *error, struct source *issuer)
{
    static const char *const need_bound_client[] = {"boundTo", "maxSignInAge"};
    const struct node *node = issuer->node;

    for (size_t i = 0; i < COUNT(need_bound_client); i++)
        if (!issuer->bound_client_id && tree_get(node, need_bound_client[i]))
            return TREE_FAIL(error, tree_place(node, need_bound_client[i]),
                             "%s has no use without boundClientId, and the tokens of clientId are never bound; add "
                             "boundClientId",
                             need_bound_client[i]);
    if (!issuer->bound_client_id && !issuer->audiences.count)
        return TREE_FAIL(error, node, "an issuer needs clientId, or boundClientId with boundTo; add one");
    if (!issuer->bound_client_id)
        return true;

    if (!issuer->bound_to.count)
        return TREE_FAIL(error, tree_place(node, "boundClientId"),
                         "boundClientId needs boundTo, the names by which people reach this host; add boundTo: "
                         "[\"ssh://" HOSTNAME_VARIABLE ".example.com\"]");
    if (issuer->bound_to.count > MAX_AUDIENCES)
        return TREE_FAIL(error, tree_place(node, "boundTo"), "boundTo has more than the limit of %d audiences",
                         MAX_AUDIENCES);
    if (issuer->device_flow && !issuer->device_flow->client_id && !issuer->audiences.count)
        return TREE_FAIL(error, tree_place(node, "deviceFlow"),
                         "browser sign-in cannot use boundClientId; register another client for it, and add its "
                         "clientId to deviceFlow");
    if (!tree_get(node, "maxSignInAge"))
        issuer->max_sign_in_age = DEFAULT_MAX_SIGN_IN_AGE;
    if (issuer->max_sign_in_age == 0)
        return TREE_FAIL(error, tree_place(node, "maxSignInAge"), "maxSignInAge is zero; give a longer time");
    return true;
}

static bool check_bound_to(struct error *error, const struct source *issuer)
{
    FOR_EACH (const char *audience, &issuer->bound_to) {
        if (text_is(audience, ADDRESS_AUDIENCE))
            continue;

        /* Under --no-host the variable is still there. */
        const char *problem = audience_problem(hostname_expand(audience, "name"));
        if (problem)
            return TREE_FAIL(error, tree_place(issuer->node, "boundTo"), "\"%s\" in boundTo %s", audience, problem);
    }
    return true;
}

/* Every audience for which the source takes a token that is not bound. */
static struct list bare_audiences(const struct source *source)
{
    struct list audiences = {0};

    list_extend(&audiences, &source->audiences);
    if (source->device_flow && source->device_flow->client_id)
        list_add(&audiences, source->device_flow->client_id);
    return audiences;
}

bool resolve_clients(struct error *error, const struct config *config)
{
    struct map *bound_sources = map_new(); /* by boundClientId */

    FOR_EACH (const struct source *source, &config->sources) {
        if (!check_bound_to(error, source))
            return false;
        if (source->bound_client_id)
            map_put(bound_sources, source->bound_client_id, source);
    }
    for (size_t i = 0; i < config->sources.count; i++) {
        struct source *source = (struct source *)config->sources.at[i];

        source->all_audiences = bare_audiences(source);
        FOR_EACH (const char *audience, &source->all_audiences) {
            const struct source *bound = map_get(bound_sources, audience);

            if (bound)
                return TREE_FAIL(
                    error, tree_place(bound->node, "boundClientId"),
                    "\"%s\" is a boundClientId, but the source \"%s\" at %s also takes its tokens bare, so "
                    "another host could replay them; register a client only for boundClientId",
                    bound->bound_client_id, source->name, tree_where(source->node));
        }
        if (source->bound_client_id)
            list_add(&source->all_audiences, source->bound_client_id);
    }
    return true;
}
