/* A prompt that gets no token goes to the terminal or, under `env`, to the user's own askpass. */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

#include "cli/askpass/askpass.h"
#include "cli/cli.h"
#include "cli/tokens/user_askpass.h"
#include "common/util/json.h"
#include "common/util/text.h"

enum {
    MAX_LINE_BYTES = 4096 /* the most that a terminal delivers */
};

static volatile sig_atomic_t caught;

/* Line by line, since a host key's question has several. A line is escaped unless it is UTF-8 without controls. */
static void show(int fd, const char *text)
{
    while (*text) {
        size_t size = strcspn(text, "\n");
        const char *line = text_slice(text, size);
        bool is_utf8 = json_string(line) != NULL;
        bool is_plain = size <= MAX_LINE_BYTES && is_utf8 && !text_has_control(line);

        if (!is_plain)
            line = text_escape(line, "", MAX_LINE_BYTES);
        bytes_write(fd, bytes_of(line));
        text += size;
        if (*text)
            bytes_write(fd, (struct bytes){.data = text++, .size = 1});
    }
}

static void note_signal(int number)
{
    caught = number;
}

/* The terminal is left as it was. */
static ssize_t read_once(int terminal, const char *prompt, bool echo, char *line)
{
    struct termios before, during;

    if (tcgetattr(terminal, &before) != 0)
        return -1;
    during = before;
    during.c_iflag |= ICRNL;
    during.c_lflag &= ~(tcflag_t)ECHO;
    during.c_lflag |= ICANON | ISIG;
    during.c_lflag |= echo ? ECHO : ECHONL;
    if (tcsetattr(terminal, TCSAFLUSH, &during) != 0)
        return -1;
    show(terminal, prompt);

    ssize_t got = -1;
    if (!caught)
        got = read(terminal, line, MAX_LINE_BYTES);
    tcsetattr(terminal, TCSANOW, &before);
    return got;
}

/* NULL at the end of input, or after a signal. After Ctrl-Z it asks again, because the shell has turned echo on. */
static const char *read_line(int terminal, const char *prompt, bool echo)
{
    static const int signals[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGCONT};
    char *line = xalloc(MAX_LINE_BYTES + 1);

    for (;;) {
        caught = 0;
        for (size_t i = 0; i < COUNT(signals); i++)
            sigaction(signals[i], &(struct sigaction){.sa_handler = note_signal}, NULL);

        ssize_t got = read_once(terminal, prompt, echo, line);
        if (got >= 0 || (caught != SIGTSTP && caught != SIGCONT)) {
            line[strcspn(line, "\n")] = '\0';
            return got > 0 ? line : NULL;
        }
        if (caught == SIGTSTP) {
            signal(SIGTSTP, SIG_DFL);
            raise(SIGTSTP);
        }
    }
}

/* ssh does not tell an askpass whether the answer is a secret, so only its own known questions are echoed. */
const char *tty_prompt_ask(int terminal, const struct query *query)
{
    const char *text = query->prompt;
    bool local = prompt_read(text, query->from_sudo).kind == PROMPT_LOCAL;

    if (!local)
        return read_line(terminal, text, false);
    if (!text_is(getenv("SSH_ASKPASS_PROMPT"), "confirm")) {
        bool echo =
            strstr(text, "(yes/no") || text_after(text, "Please type 'yes'") || text_after(text, "Username for ");

        return read_line(terminal, text, echo);
    }

    /* ssh would take an empty answer for consent. */
    const char *answer = read_line(terminal, xformat("%s (yes/no) ", text), true);
    return text_is(answer, "yes") ? answer : NULL;
}

bool tty_prompt_is_notice(void)
{
    return text_is(getenv("SSH_ASKPASS_PROMPT"), "none");
}

void tty_prompt_show_notice(const char *prompt)
{
    show(STDERR_FILENO, xformat("%s\n", prompt));
}

static bool is_git_prompt(const char *prompt)
{
    return text_after(prompt, "Username for '") || text_after(prompt, "Password for '");
}

/* These two may read a passphrase from standard input. ssh never does, because its input is the user's data. */
static bool may_read_input(const struct query *query)
{
    return text_is(query->asker.name, "ssh-add") || text_is(query->asker.name, "ssh-keygen");
}

static bool is_filled(const char *name)
{
    const char *value = getenv(name);

    return value && *value;
}

/* These are the rules of OpenSSH's read_passphrase(), and of git. */
bool user_askpass_is_preferred(const struct query *query)
{
    const struct user_askpass user_askpass = user_askpass_find();

    if (is_git_prompt(query->prompt))
        return *user_askpass.askpass;
    if (text_is_any_case(user_askpass.require, "force"))
        return true;
    if (text_is_any_case(user_askpass.require, "never") || (!is_filled("DISPLAY") && !is_filled("WAYLAND_DISPLAY")))
        return false;
    if (text_is_any_case(user_askpass.require, "prefer") || is_filled("SSH_ASKPASS_PROMPT"))
        return true;
    if (may_read_input(query))
        return !isatty(STDIN_FILENO);
    return !query->has_terminal;
}

void user_askpass_exec(const char *prompt)
{
    const char *program = *user_askpass_find().askpass ? user_askpass_find().askpass : "ssh-askpass";
    struct list environment = user_askpass_environment();

    list_add(&environment, NULL);
    environ = (char **)environment.at;
    execlp(program, program, prompt, (char *)NULL);
    cli_print(stderr, "pam-k8s-oidc: cannot run your askpass %s: %s", program, strerror(errno));
    _exit(EXIT_NO);
}

bool user_askpass_run(const char *prompt)
{
    int status;

    signal(SIGCHLD, SIG_DFL); /* if it is ignored, no exit status is kept */

    pid_t pid = fork();
    if (pid == 0)
        user_askpass_exec(prompt);
    return pid > 0 && waitpid(pid, &status, 0) == pid && status == 0;
}

/* One byte at a time, because the next line is for the next prompt. */
static const char *read_input_line(void)
{
    char *line = xalloc(MAX_LINE_BYTES + 1);
    size_t size = 0;

    for (char c; size < MAX_LINE_BYTES && read(STDIN_FILENO, &c, 1) == 1 && c != '\n';)
        line[size++] = c;
    return line;
}

const char *tty_prompt_ask_without_askpass(int terminal, const struct query *query)
{
    static const void *no[] = {"0", "false", "no", "off"};
    const char *git_may_prompt = getenv("GIT_TERMINAL_PROMPT");

    if (is_git_prompt(query->prompt) && git_may_prompt &&
        list_has(&(struct list){.at = no, .count = COUNT(no)}, text_lowercase(git_may_prompt)))
        return NULL;
    if (terminal >= 0)
        return tty_prompt_ask(terminal, query);
    if (may_read_input(query))
        return read_input_line();
    return NULL;
}
