/* The audit line: `key=value` pairs to syslog's authpriv. doc/decision.md lists the keys. */
#ifndef PAM_AUDIT_H
#define PAM_AUDIT_H

#include "pam/verifier.h"

/* One line for a decision on a token. With `debug`, a line for each step comes first. */
void audit_decision(const struct attempt *attempt, const struct reply *reply);

/* Logs a reply that is no decision: its REPLY_LOG_LINE if it has one, and `key=failure` with the cause if it failed. */
void audit_task(const struct attempt *attempt, const char *key, const char *failure, const struct reply *reply);

/* A `not-a-token` line, for an answer that the administrator will want to know about. */
void audit_notice(const struct attempt *attempt, const char *detail);

#endif
