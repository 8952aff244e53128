#include "pam/grant.h"

#include <openssl/crypto.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "common/base/digest.h"
#include "common/base/text.h"
#include "pam/groups.h"
#include "pam/verdict.h"

#define DATA_NAME "pam_k8s_oidc.grant"
#define SIGNED_VARIABLE "K8S_OIDC_GRANT"

/* The strings in a grant, in order. */
enum {
    GRANT_SOURCE,
    GRANT_USER,
    GRANT_ROLES,
    GRANT_ACCOUNT,
    GRANT_FIRST_GROUP,
};

static const char *const variables[] = {
    [GRANT_SOURCE] = "K8S_OIDC_SOURCE", [GRANT_USER] = "K8S_OIDC_USER", [GRANT_ROLES] = "K8S_OIDC_ROLES"};

struct grant {
    bool confirmed; /* its stack succeeded */
    size_t size;
    char packed[]; /* see bytes_pack() */
};

static struct {
    char bytes[32];
    pid_t maker; /* 0 if there is no key */
} key;

__attribute__((constructor)) static void make_key(void)
{
    if (getrandom(key.bytes, sizeof(key.bytes), 0) == sizeof(key.bytes))
        key.maker = getpid();
}

static void release(pam_handle_t *pamh, void *grant, int status)
{
    (void)pamh;
    (void)status;
    free(grant);
}

/* Replaces the handle's grant with a copy of these strings. */
static struct grant *keep(pam_handle_t *pamh, struct job *job, struct bytes packed, bool confirmed)
{
    struct grant *grant = job->starved ? NULL : malloc(sizeof(*grant) + packed.size);

    if (!grant || pam_set_data(pamh, DATA_NAME, grant, release) != PAM_SUCCESS) {
        free(grant);
        job_starve(job);
        return NULL;
    }
    *grant = (struct grant){confirmed, packed.size};
    memcpy(grant->packed, packed.data, packed.size);
    return grant;
}

/* The handle's grant, if it has taken effect. */
static struct grant *kept(const pam_handle_t *pamh)
{
    struct grant *grant = NULL;

    return pam_get_data(pamh, DATA_NAME, (const void **)&grant) == PAM_SUCCESS && grant && grant->confirmed ? grant
                                                                                                            : NULL;
}

static bool unpack(struct job *job, const struct grant *grant, struct list *strings)
{
    return bytes_unpack(job, (struct bytes){grant->packed, grant->size}, strings) &&
           strings->count >= GRANT_FIRST_GROUP;
}

static bool set_variable(pam_handle_t *pamh, struct job *job, const char *name, const char *value)
{
    const char *assignment = job_format(job, "%s=%s", name, value);

    return (!job->starved && pam_putenv(pamh, assignment) == PAM_SUCCESS) || STARVE(job);
}

/* libpam logs an error for a variable that is not there. */
static void remove_variable(pam_handle_t *pamh, const char *name)
{
    if (pam_getenv(pamh, name))
        pam_putenv(pamh, name);
}

static void remove_variables(pam_handle_t *pamh)
{
    for (size_t i = 0; i < COUNT(variables); i++)
        remove_variable(pamh, variables[i]);
    remove_variable(pamh, SIGNED_VARIABLE);
}

static bool set_variables(pam_handle_t *pamh, struct job *job, const struct list *strings)
{
    for (size_t i = 0; i < COUNT(variables); i++)
        if (!set_variable(pamh, job, variables[i], strings->at[i]))
            return false;
    return true;
}

/* "SIGNATURE.GRANT", good for this handle alone; NULL on failure. */
static const char *sign(struct job *job, const pam_handle_t *pamh, struct bytes packed)
{
    const char *encoded = base64url_encode(job, packed);
    struct bytes signature;

    if (!key.maker || !hmac_sha256(job, (struct bytes){key.bytes, sizeof(key.bytes)},
                                   bytes_of(job_format(job, "%p %s", (const void *)pamh, encoded)), &signature))
        return NULL;

    const char *text = job_format(job, "%s.%s", base64url_encode(job, signature), encoded);
    return job->starved ? NULL : text;
}

static void settle(pam_handle_t *pamh, bool succeeded, void *context)
{
    struct grant *grant = context;
    struct job job;

    grant->confirmed = succeeded;
    if (!succeeded)
        remove_variables(pamh);
    if (!succeeded || getpid() == key.maker) /* only a forked child has a parent that knows the key */
        return;

    job_start(&job);
    const char *text = sign(&job, pamh, (struct bytes){grant->packed, grant->size});
    if (text)
        set_variable(pamh, &job, SIGNED_VARIABLE, text);
    job_finish(&job);
}

bool grant_offer(pam_handle_t *pamh, struct job *job, const char *account, const struct decision *decision)
{
    const void *fixed[] = {
        [GRANT_SOURCE] = decision->source->name,
        [GRANT_USER] = decision->identity.username,
        [GRANT_ROLES] = list_join(job, &decision->holding.names, ","),
        [GRANT_ACCOUNT] = account,
    };
    struct list strings = {fixed, COUNT(fixed), COUNT(fixed)};

    list_extend(job, &strings, &decision->holding.unix_groups);

    struct grant *grant = keep(pamh, job, bytes_pack(job, &strings), false);
    if (grant && set_variables(pamh, job, &strings) && verdict_await(pamh, settle, grant))
        return true;
    remove_variables(pamh);
    return STARVE(job);
}

void grant_withdraw(pam_handle_t *pamh)
{
    struct grant *grant = kept(pamh);

    if (grant)
        grant->confirmed = false;
    verdict_cancel(pamh);
    remove_variables(pamh);
}

/* Takes over a grant from the environment if its signature is ours. */
static void collect(pam_handle_t *pamh, struct job *job)
{
    const char *text = pam_getenv(pamh, SIGNED_VARIABLE), *dot = text ? strchr(text, '.') : NULL, *genuine;
    struct bytes packed;

    if (dot && base64_decode(job, dot + 1, strlen(dot + 1), &packed) && (genuine = sign(job, pamh, packed)) &&
        strlen(genuine) == strlen(text) && CRYPTO_memcmp(genuine, text, strlen(text)) == 0)
        keep(pamh, job, packed, true);
}

static bool is_for_user(const pam_handle_t *pamh, const struct list *strings)
{
    const char *user = NULL;

    return pam_get_item(pamh, PAM_USER, (const void **)&user) == PAM_SUCCESS &&
           text_is(user, strings->at[GRANT_ACCOUNT]);
}

int grant_check_account(pam_handle_t *pamh)
{
    const struct grant *grant = kept(pamh);
    struct list strings = {0};
    struct job job;

    job_start(&job);
    bool ours = grant && unpack(&job, grant, &strings) && is_for_user(pamh, &strings);
    job_finish(&job);
    return ours ? PAM_SUCCESS : PAM_IGNORE;
}

static int apply(pam_handle_t *pamh, struct job *job, int flags)
{
    struct list strings = {0};

    collect(pamh, job);

    /* The signed grant goes before the user's files or shell can see it, and what ~/.pam_environment wrote goes too. */
    remove_variables(pamh);

    const struct grant *grant = kept(pamh);
    if (!grant)
        return PAM_IGNORE;
    if (!unpack(job, grant, &strings) || !set_variables(pamh, job, &strings))
        return PAM_CRED_ERR;

    /* sudo has changed PAM_USER to its target by now, and the target must not get the caller's groups. */
    if ((flags & (int)PAM_DELETE_CRED) || !is_for_user(pamh, &strings))
        return PAM_SUCCESS;

    const struct list groups = {strings.at + GRANT_FIRST_GROUP, strings.count - GRANT_FIRST_GROUP, 0};
    return groups_join(pamh, job, &groups) ? PAM_SUCCESS : PAM_CRED_ERR;
}

int grant_apply(pam_handle_t *pamh, int flags)
{
    struct job job;

    job_start(&job);
    int result = apply(pamh, &job, flags);
    job_finish(&job);
    return result;
}
