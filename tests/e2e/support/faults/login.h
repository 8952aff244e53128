/* One whole login, from pam_start to pam_end. */
#ifndef TESTS_FAULTS_LOGIN_H
#define TESTS_FAULTS_LOGIN_H

#include <stddef.h>

struct login {
    const char *directory, *service, *user;
    long fail_first, fail_count; /* of the allocations of login 0; each later login starts one later */
};

/* Where lines go. It is not standard output, which a test may have closed. */
extern int report_fd;

/* Sends one line in one write, so that those of processes and threads do not mix. */
void report(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Loads the stack's modules for good, as sshd does before it forks. */
void login_load(const struct login *login);

/*
 * Calls authenticate and, if that succeeds, acct_mgmt and setcred. `answers` are separated by spaces, and
 * prompts after the last get an empty one. Reports the line that application.py reads as an Outcome.
 */
void login_run(const struct login *login, size_t number, const char *answers);

#endif
