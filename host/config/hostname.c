#include "host/config/hostname.h"

#include <limits.h>
#include <unistd.h>

#include "common/util/text.h"
#include "host/config/bound_client.h"

const char *hostname_expand(const char *text, const char *hostname)
{
    struct list pieces = {0};

    for (const char *found; (found = strstr(text, HOSTNAME_VARIABLE)); text = found + strlen(HOSTNAME_VARIABLE))
        list_add(&pieces, text_slice(text, (size_t)(found - text)));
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
    const char *rest = variable ? text_after(text, text_slice(pattern, (size_t)(variable - pattern))) : NULL;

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
    return names_one_host(config->hostname) ||
           TREE_FAIL(error, place,
                     HOSTNAME_VARIABLE " would be \"%s\", which is not a name of this host alone; give the host a name "
                                       "of its own, as with hostnamectl set-hostname",
                     config->hostname);
}

/* `place` is the key. */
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

/* In place, since authorizedParties is by default the same array as clientId. */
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
    for (size_t i = 0; i < config->sources.count; i++) {
        const struct source *source = config->sources.at[i];
        const char *key = source->is_cluster ? "audiences" : "clientId";

        if (!resolve_all(error, config, tree_place(source->node, key), &source->audiences) ||
            !resolve_all(error, config, tree_place(source->node, "boundTo"), &source->bound_to))
            return false;
    }
    for (size_t i = 0; i < config->bindings.count; i++) {
        struct rbac *rbac = (struct rbac *)((const struct binding *)config->bindings.at[i])->rbac;

        if (!rbac || !rbac->namespace)
            continue;
        rbac->namespace = resolve(error, config, tree_place(rbac->node, "namespace"), rbac->namespace);
        if (!rbac->namespace)
            return false;
    }
    return true;
}
