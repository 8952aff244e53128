/*
 * A PAM application that pam.py steers: pam_driver CONFDIR SERVICE USER.
 *
 * Both ways, a record is a word, a space, any text and a NUL. Each command on stdin is answered on stdout by
 * what happened during the call (prompts, messages, syslog lines), then the handle's state, then its result.
 * A prompt is answered by an "answer" record; any other record fails the conversation.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include <security/pam_appl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    MAX_GROUPS = 256
};

static void emit(const char *word, const char *text)
{
    if (printf("%s %s%c", word, text, '\0') < 0 || fflush(stdout) != 0)
        abort();
}

static void emit_number(const char *word, long number)
{
    if (printf("%s %ld%c", word, number, '\0') < 0 || fflush(stdout) != 0)
        abort();
}

/* These take the place of the C library's functions, so that no line goes to the machine's log. */
void capture_syslog(int priority, const char *format, ...) __asm__("syslog") __attribute__((format(printf, 2, 3)));
void capture_fortified_syslog(int priority, int flag, const char *format, ...) __asm__("__syslog_chk")
    __attribute__((format(printf, 3, 4)));

__attribute__((format(printf, 2, 0))) static void emit_log(int priority, const char *format, va_list values)
{
    char *line = NULL;

    if (vasprintf(&line, format, values) < 0)
        abort();
    emit_number("priority", priority);
    emit("log", line);
    free(line);
}

void capture_syslog(int priority, const char *format, ...)
{
    va_list values;

    va_start(values, format);
    emit_log(priority, format, values);
    va_end(values);
}

void capture_fortified_syslog(int priority, int flag, const char *format, ...)
{
    va_list values;

    (void)flag;
    va_start(values, format);
    emit_log(priority, format, values);
    va_end(values);
}

/* Returns the next record's word, to be freed, and points *text at the rest. NULL at the end of input. */
static char *receive(const char **text)
{
    char *record = NULL;
    size_t capacity = 0;
    char *space = getdelim(&record, &capacity, '\0', stdin) > 0 ? strchr(record, ' ') : NULL;

    if (!space) {
        free(record);
        return NULL;
    }
    *space = '\0';
    *text = space + 1;
    return record;
}

static char *ask(const struct pam_message *message)
{
    const char *text = NULL;

    emit(message->msg_style == PAM_PROMPT_ECHO_OFF ? "prompt" : "echoed_prompt", message->msg);
    char *word = receive(&text);
    char *answer = word && strcmp(word, "answer") == 0 ? strdup(text) : NULL;

    free(word);
    return answer;
}

static int converse(int count, const struct pam_message **messages, struct pam_response **out, void *unused)
{
    struct pam_response *responses = calloc((size_t)count, sizeof *responses);

    (void)unused;
    if (!responses)
        return PAM_BUF_ERR;
    for (int i = 0; i < count; i++) {
        if (messages[i]->msg_style == PAM_ERROR_MSG || messages[i]->msg_style == PAM_TEXT_INFO) {
            emit("message", messages[i]->msg);
            continue;
        }
        responses[i].resp = ask(messages[i]);
        if (!responses[i].resp) {
            for (int j = 0; j < i; j++)
                free(responses[j].resp);
            free(responses);
            return PAM_CONV_ERR;
        }
    }
    *out = responses;
    return PAM_SUCCESS;
}

static int perform(pam_handle_t *pam, const char *command, const char *text)
{
    static const struct {
        const char *name;
        int (*call)(pam_handle_t *, int);
    } calls[] = {{"authenticate", pam_authenticate},
                 {"acct_mgmt", pam_acct_mgmt},
                 {"setcred", pam_setcred},
                 {"open_session", pam_open_session},
                 {"close_session", pam_close_session}};

    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++) {
        if (strcmp(command, calls[i].name) == 0)
            return calls[i].call(pam, (int)strtol(text, NULL, 0));
    }
    if (strcmp(command, "user") == 0)
        return pam_set_item(pam, PAM_USER, text);
    if (strcmp(command, "rhost") == 0)
        return pam_set_item(pam, PAM_RHOST, text);
    if (strcmp(command, "putenv") == 0)
        return pam_putenv(pam, text);
    abort();
}

static void emit_state(pam_handle_t *pam)
{
    const void *user = NULL;
    gid_t groups[MAX_GROUPS];
    int group_count = getgroups(MAX_GROUPS, groups);
    char **environment = pam_getenvlist(pam);

    if (pam_get_item(pam, PAM_USER, &user) == PAM_SUCCESS && user)
        emit("user", user);
    for (int i = 0; i < group_count; i++)
        emit_number("group", (long)groups[i]);
    for (char **entry = environment; entry && *entry; entry++) {
        emit("env", *entry);
        free(*entry);
    }
    free(environment);
}

static void skip_delay(int result, unsigned microseconds, void *unused)
{
    (void)result;
    (void)microseconds;
    (void)unused;
}

int main(int argc, char **argv)
{
    const struct pam_conv conversation = {converse, NULL};
    const union {
        void (*function)(int, unsigned, void *);
        const void *item;
    } delay = {skip_delay};
    pam_handle_t *pam = NULL;
    const char *text = NULL;
    char *command = NULL;
    int result = PAM_SUCCESS;

    if (argc != 4 || pam_start_confdir(argv[2], argv[3], &conversation, argv[1], &pam) != PAM_SUCCESS ||
        pam_set_item(pam, PAM_FAIL_DELAY, delay.item) != PAM_SUCCESS)
        return EXIT_FAILURE;
    while ((command = receive(&text))) {
        result = perform(pam, command, text);
        free(command);
        emit_state(pam);
        emit_number("result", result);
    }
    return pam_end(pam, result) == PAM_SUCCESS ? EXIT_SUCCESS : EXIT_FAILURE;
}
