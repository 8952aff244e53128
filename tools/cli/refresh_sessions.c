/* The part of `refresh` that judges sessions again. */
#include "common/decision/rejudge.h"
#include "tools/cli/host.h"

/* Each session is judged by the config that admitted it. Those whose config is broken are left out. */
static struct list prepare_hearings(const struct list *sessions, int *status)
{
    struct map *tried = map_new(), *configs = map_new();
    struct list hearings = {0};

    for (size_t i = 0; i < sessions->count; i++) {
        const struct session *session = sessions->at[i];
        const struct config *config = map_get(configs, session->config);
        struct error error;

        if (map_put(tried, session->config, session)) {
            config = config_load(&error, session->config, NULL);
            map_put(configs, session->config, config);
            if (!config) {
                error_prefix(&error, "sessions stay open, because their config cannot be read");
                *status = cli_fail(&error, EXIT_CANNOT_TELL);
            }
        }
        if (config)
            list_add(&hearings, XCOPY((struct hearing){session, config}));
    }
    return hearings;
}

int cli_refresh_sessions(void)
{
    struct list sessions = {0}, by_claims = {0}, by_roles = {0}, by_rbac = {0};
    struct error error;
    int status = EXIT_YES;

    if (!cli_sessions(&error, &sessions))
        status = cli_fail(&error, EXIT_CANNOT_TELL);

    struct list hearings = prepare_hearings(&sessions, &status);
    hearings = rejudge_claims(&hearings, &by_claims);
    bool ok = cli_end_sessions(&by_claims);

    hearings = rejudge_roles(&hearings, &by_roles);
    ok &= cli_end_sessions(&by_roles);

    if (!rejudge_rbac(&error, &hearings, &by_rbac)) {
        error_prefix(&error, "sessions that depend on RBAC stay open");
        cli_fail(&error, EXIT_NO);
        ok = false;
    }
    ok &= cli_end_sessions(&by_rbac);
    return ok || status != EXIT_YES ? status : EXIT_NO;
}
