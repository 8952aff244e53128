#include "common/oidc/summary.h"

static const char *claim_text(const json_t *claims, const char *name)
{
    const json_t *value = token_claim(claims, name);

    return json_is_integer(value) ? json_show(value) : json_string_value(value);
}

struct token_summary token_summarize(const struct token *token, int64_t now)
{
    const json_t *claims = token->claims;
    const char *pod = claim_text(claims, "/kubernetes.io/pod/name");
    const char *namespace = claim_text(claims, "/kubernetes.io/namespace");
    const char *run = claim_text(claims, "run_id"); /* GitHub Actions */

    return (struct token_summary){
        {
            [SUMMARY_ISS] = json_text(claims, "iss"),
            [SUMMARY_SUB] = json_text(claims, "sub"),
            [SUMMARY_JTI] = claim_text(claims, "jti"),
            [SUMMARY_POD] = pod && namespace ? xformat("%s/%s", namespace, pod) : pod,
            [SUMMARY_RUN] = run ? run : claim_text(claims, "pipeline_id"), /* GitLab */
        },
        token_has_expired(token, now),
    };
}
