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
    bool has_caller = getuid() != geteuid();
    const struct passwd *account = has_caller ? getpwuid(geteuid()) : NULL;

    if (has_caller && geteuid() == 0 && setgroups(0, NULL) != 0)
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
    bool roomy =
        getrlimit(RLIMIT_STACK, &limit) == 0 && (limit.rlim_cur == RLIM_INFINITY || limit.rlim_cur <= MAX_STACK_BYTES);

    for (size_t i = 0; i < COUNT(needs); i++) {
        if (getrlimit(needs[i].resource, &limit) == 0 && limit.rlim_cur >= needs[i].enough)
            continue;
        limit.rlim_cur = needs[i].enough;
        if (limit.rlim_max < limit.rlim_cur)
            limit.rlim_max = limit.rlim_cur;
        roomy &= setrlimit(needs[i].resource, &limit) == 0;
    }
    return roomy;
}

bool privileges_drop_root(void)
{
    bool dropped = true;

    if (geteuid() == 0) {
        /* The user nobody is not looked up in passwd: that is slow, and may ask a directory server. */
        const struct passwd *account = text_is(FETCH_USER, "nobody") ? NULL : getpwnam(FETCH_USER);
        bool usable = account && account->pw_uid != 0;

        dropped =
            setgroups(0, NULL) == 0 && become(usable ? account->pw_uid : NOBODY, usable ? account->pw_gid : NOBODY);
    }
#ifdef __linux__
    /* Other processes of that user must not read the credentials in this one. */
    return prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) == 0 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && dropped;
#else
    return dropped;
#endif
}
