/* How our programs shed what they inherit from the application. */
#include "common/util/privileges.h"

#include <grp.h>
#include <pwd.h>
#include <sys/resource.h>
#include <unistd.h>
#ifdef __linux__
#include <sys/prctl.h>
#endif

#include "common/nolibs/ascii.h"

enum {
    NOBODY = 65534,
    MAX_STACK_BYTES = 256 * 1024 * 1024,
};

static bool become(uid_t uid, gid_t gid)
{
#ifdef __linux__
    return setresgid(gid, gid, gid) == 0 && setresuid(uid, uid, uid) == 0;
#else
    return setregid(gid, gid) == 0 && setreuid(uid, uid) == 0;
#endif
}

bool privileges_drop_caller(void)
{
    if (getuid() == geteuid())
        return become(geteuid(), getegid());

    const struct passwd *account = getpwuid(geteuid());
    if (geteuid() == 0 && setgroups(0, NULL) != 0)
        return false;
    return become(geteuid(), account ? account->pw_gid : getegid());
}

bool privileges_lift_limits(void)
{
    static const struct {
        unsigned char resource; /* it fits the type that each C library has */
        rlim_t enough;
    } needs[] = {{RLIMIT_AS, RLIM_INFINITY},    {RLIMIT_DATA, RLIM_INFINITY}, {RLIMIT_CPU, RLIM_INFINITY},
                 {RLIMIT_FSIZE, RLIM_INFINITY}, {RLIMIT_NPROC, 1024},         {RLIMIT_NOFILE, 256}};
    struct rlimit limit = {0};

    /* A thread's stack is as large as this limit was at exec, and libcurl looks names up in a thread. */
    bool are_lifted =
        getrlimit(RLIMIT_STACK, &limit) == 0 && (limit.rlim_cur == RLIM_INFINITY || limit.rlim_cur <= MAX_STACK_BYTES);

    for (size_t i = 0; i < COUNT(needs); i++) {
        if (getrlimit(needs[i].resource, &limit) == 0 && limit.rlim_cur >= needs[i].enough)
            continue;
        limit.rlim_cur = needs[i].enough;
        if (limit.rlim_max < limit.rlim_cur)
            limit.rlim_max = limit.rlim_cur;
        if (setrlimit(needs[i].resource, &limit) != 0)
            are_lifted = false;
    }
    return are_lifted;
}

static bool become_fetch_user(void)
{
    const struct passwd *account = NULL;

    /* The user nobody is not looked up in passwd: that is slow, and may ask a directory server. */
    if (!text_is(FETCH_USER, "nobody"))
        account = getpwnam(FETCH_USER);
    if (setgroups(0, NULL) != 0)
        return false;
    if (!account || account->pw_uid == 0)
        return become(NOBODY, NOBODY);
    return become(account->pw_uid, account->pw_gid);
}

bool privileges_drop_root(void)
{
    bool dropped = true;

    if (geteuid() == 0)
        dropped = become_fetch_user();
#ifdef __linux__
    /* Other processes of that user must not read the credentials in this process. */
    if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) != 0)
        return false;
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0)
        return false;
#endif
    return dropped;
}
