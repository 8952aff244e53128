/* The askpass that the user had before `env` or `run`. */
#include "cli/tokens/user_askpass.h"

#include <stdlib.h>
#include <unistd.h>

#include "cli/cli.h"

static const char *variable(const char *name)
{
    const char *value = getenv(name);

    return value ? value : "";
}

/* A shell's profile that is read again may set the user's own askpass again, and leave our "force" in place. */
struct user_askpass user_askpass_find(void)
{
    struct user_askpass found = {.askpass = variable("SSH_ASKPASS"), .require = variable("SSH_ASKPASS_REQUIRE")};
    bool askpass_is_ours = text_after(found.askpass, ASKPASS_FOR_SSH "/");

    if (askpass_is_ours)
        found.askpass = variable(USER_ASKPASS_VARIABLE);
    if (text_is(found.require, "force") && (askpass_is_ours || getenv(USER_REQUIRE_VARIABLE)))
        found.require = variable(USER_REQUIRE_VARIABLE);
    return found;
}

bool user_askpass_is_replaced(void)
{
    const char *askpass = variable("SSH_ASKPASS");

    return text_after(askpass, ASKPASS_FOR_SSH "/") && access(askpass, X_OK) == 0 &&
           text_is(variable("SSH_ASKPASS_REQUIRE"), "force");
}

struct list user_askpass_environment(void)
{
    const struct user_askpass user_askpass = user_askpass_find();
    struct list environment = {0};

    for (char **assignment = environ; *assignment; assignment++)
        if (!text_after(*assignment, "SSH_ASKPASS=") && !text_after(*assignment, "SSH_ASKPASS_REQUIRE="))
            list_add(&environment, *assignment);
    if (*user_askpass.askpass)
        list_add(&environment, xformat("SSH_ASKPASS=%s", user_askpass.askpass));
    if (*user_askpass.require)
        list_add(&environment, xformat("SSH_ASKPASS_REQUIRE=%s", user_askpass.require));
    return environment;
}
