/* What the audit line and the client are told about a token. */
#ifndef COMMON_OIDC_SUMMARY_H
#define COMMON_OIDC_SUMMARY_H

#include "common/oidc/token.h"

enum {
    SUMMARY_ISS,
    SUMMARY_SUB,
    SUMMARY_JTI,
    SUMMARY_POD,
    SUMMARY_RUN,
    SUMMARY_CLAIMS,
};

struct token_summary {
    const char *claims[SUMMARY_CLAIMS]; /* each may be NULL */
    bool expired;
};

/* Also works on a token that token_parse() has refused. */
struct token_summary token_summarize(const struct token *token, int64_t now);

#endif
