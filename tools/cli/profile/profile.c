#include "tools/cli/profile/profile.h"

#include "common/base/text.h"

const char *profiles_path(struct error *error)
{
    (void)error;
    return "client.yaml";
}

bool profiles_load(struct error *error, struct list *out)
{
    (void)error;
    (void)out;
    return true;
}

const struct profile *profile_for_host(const struct list *profiles, const char *host)
{
    for (size_t i = 0; i < profiles->count; i++)
        if (hosts_include(&((const struct profile *)profiles->at[i])->hosts, host))
            return profiles->at[i];
    return NULL;
}

const struct profile *profile_by_name(struct error *error, const struct list *profiles, const char *name)
{
    (void)profiles;
    (void)name;
    error_set(error, REASON_CONFIG, "there is no profile");
    return NULL;
}

bool hosts_include(const struct list *patterns, const char *host)
{
    for (size_t i = 0; i < patterns->count; i++)
        if (text_glob(text_lowercase(patterns->at[i]), text_lowercase(host)))
            return true;
    return false;
}
