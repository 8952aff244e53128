#include "host/decision/sandbox.h"

#include <errno.h>
#include <linux/audit.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/nolibs/ascii.h"
#include "common/nolibs/portable.h"
#include "common/util/privileges.h"

/* A system call's number means another call in another architecture's table, so the filter allows only ours. */
#if defined(__x86_64__) && !defined(__ILP32__)
#define OUR_ARCH AUDIT_ARCH_X86_64
#elif defined(__aarch64__) && defined(__AARCH64EL__)
#define OUR_ARCH AUDIT_ARCH_AARCH64
#elif defined(__powerpc64__) && defined(__LITTLE_ENDIAN__)
#define OUR_ARCH AUDIT_ARCH_PPC64LE
#elif defined(__s390x__)
#define OUR_ARCH AUDIT_ARCH_S390X
#elif defined(__riscv) && defined(__LP64__)
#define OUR_ARCH AUDIT_ARCH_RISCV64
#endif

#define LOAD(member) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, member))
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, action)
#define ALLOW(call) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##call, 0, 1), RETURN(SECCOMP_RET_ALLOW)

/* Any other call fails, and does not kill: the C library tries some, such as opening the time zone, and does without.
 */
static bool filter_system_calls(void)
{
#ifdef OUR_ARCH
    struct sock_filter filter[] = {
        LOAD(arch),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, OUR_ARCH, 1, 0),
        RETURN(SECCOMP_RET_KILL_PROCESS),
        LOAD(nr),
        ALLOW(brk),
        ALLOW(mmap),
        ALLOW(munmap),
        ALLOW(clock_gettime),
        ALLOW(write),
        ALLOW(exit_group),
        RETURN(SECCOMP_RET_ERRNO | EPERM),
    };

    return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT(filter), filter}, 0, 0) == 0;
#else
    return false;
#endif
}

/* A change of user does this too, but a container may forbid that, and a user other than root may have some. */
static bool drop_capabilities(void)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};

    return syscall(SYS_capset, &header, none) == 0;
}

unsigned sandbox_enter(int output)
{
    bool changed_user = privileges_drop_root();

    if (!drop_capabilities() || dup2(output, STDOUT_FILENO) < 0)
        return 0;
    close(STDIN_FILENO);
    closefrom(STDERR_FILENO);
    return (changed_user ? SANDBOX_NO_ROOT : 0U) | (filter_system_calls() ? SANDBOX_SECCOMP : 0U);
}

unsigned sandbox_probe(void)
{
    pid_t pid = fork();
    int status;

    if (pid == 0)
        _exit((int)sandbox_enter(STDOUT_FILENO));
    return pid > 0 && waitpid(pid, &status, 0) == pid && WIFEXITED(status) ? (unsigned)WEXITSTATUS(status) : 0;
}
