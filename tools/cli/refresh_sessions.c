/* The part of `refresh` that judges sessions again. */
#include "common/decision/rejudge.h"
#include "tools/cli/host.h"

/* Each session is judged by the config that admitted it. Those whose config is broken are left out. */
static struct list prepare_judgements(const struct list *sessions, int *status)
{
    struct map *tried = map_new(), *configs = map_new();
    struct list judgements = {0};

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
            list_add(&judgements, XCOPY((struct judgement){session, config}));
    }
    return judgements;
}

int cli_refresh_sessions(void)
{
    struct list sessions = {0}, by_claims = {0}, by_roles = {0}, by_rbac = {0};
    struct error error;
    int status = EXIT_YES;

    if (!cli_sessions(&error, &sessions))
        status = cli_fail(&error, EXIT_CANNOT_TELL);

    struct list judgements = prepare_judgements(&sessions, &status);
    judgements = rejudge_claims(&judgements, &by_claims);
    bool ok = cli_end_sessions(&by_claims);

    judgements = rejudge_roles(&judgements, &by_roles);
    ok &= cli_end_sessions(&by_roles);

    if (!rejudge_rbac(&error, &judgements, &by_rbac)) {
        error_prefix(&error, "sessions that depend on RBAC stay open");
        cli_fail(&error, EXIT_NO);
        ok = false;
    }
    ok &= cli_end_sessions(&by_rbac);
    if (!ok && status == EXIT_YES)
        return EXIT_NO;
    return status;
}
