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
    bool askpass_is_ours = text_after(variable("SSH_ASKPASS"), ASKPASS_FOR_SSH "/");
    bool require_is_ours =
        text_is(variable("SSH_ASKPASS_REQUIRE"), "force") && (askpass_is_ours || getenv(EARLIER_REQUIRE));

    return (struct user_askpass){.askpass = variable(askpass_is_ours ? EARLIER_ASKPASS : "SSH_ASKPASS"),
                                 .require = variable(require_is_ours ? EARLIER_REQUIRE : "SSH_ASKPASS_REQUIRE")};
}

bool user_askpass_is_replaced(void)
{
    const char *askpass = variable("SSH_ASKPASS");

    return text_after(askpass, ASKPASS_FOR_SSH "/") && access(askpass, X_OK) == 0 &&
           text_is(variable("SSH_ASKPASS_REQUIRE"), "force");
}

struct list user_askpass_environment(void)
{
    const struct user_askpass earlier = user_askpass_find();
    struct list environment = {0};

    for (char **assignment = environ; *assignment; assignment++)
        if (!text_after(*assignment, "SSH_ASKPASS=") && !text_after(*assignment, "SSH_ASKPASS_REQUIRE="))
            list_add(&environment, *assignment);
    if (*earlier.askpass)
        list_add(&environment, xformat("SSH_ASKPASS=%s", earlier.askpass));
    if (*earlier.require)
        list_add(&environment, xformat("SSH_ASKPASS_REQUIRE=%s", earlier.require));
    return environment;
}
