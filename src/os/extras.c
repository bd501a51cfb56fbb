#include "os/extras.h"

#include "base/sys.h"

#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/futex.h>
#include <linux/membarrier.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <linux/userfaultfd.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#ifdef __x86_64__
#define OWN_ARCH AUDIT_ARCH_X86_64
#else
#define OWN_ARCH AUDIT_ARCH_AARCH64
#endif

/* Stands for an argument that differs from one call to the next. The kernel takes it for an error
 * wherever it stands, so that a trial has no effect. The child shares the program's descriptors, so
 * the error must come before the kernel reserves one. */
#define VARIES (-3L)

enum {
    MOVE = MREMAP_MAYMOVE | MREMAP_FIXED,
    THREAD = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM,
    IMPOSSIBLE_CLONE = CLONE_PIDFD | CLONE_DETACHED, /* the kernel refuses the pair */
};

/* clang-format off */
static const struct trial {
    unsigned extra;
    int number;
    long arguments[4];
    bool may_be_refused; /* it need only do no harm */
} trials[] = {
    {EXTRA_MOVE, SYS_mremap, {VARIES, VARIES, VARIES, MOVE}, false},
    {EXTRA_MOVE, SYS_mremap, {VARIES, VARIES, VARIES, MOVE | MREMAP_DONTUNMAP}, false},
    {EXTRA_MOVE, SYS_msync, {VARIES, VARIES, MS_ASYNC | MS_INVALIDATE}, false},
    {EXTRA_POPULATE, SYS_madvise, {VARIES, VARIES, ADVICE_POPULATE_WRITE}, false},
    {EXTRA_PAGEMAP_SCAN, SYS_ioctl, {VARIES, PAGEMAP_SCAN_IOCTL, VARIES}, false},
    {EXTRA_PAGEMAP_SCAN, SYS_ioctl, {VARIES, PROCMAP_QUERY_IOCTL, VARIES}, true},
    {EXTRA_LIMITS, SYS_prlimit64, {0, VARIES, 0, VARIES}, false},
    {EXTRA_AFFINITY, SYS_sched_getaffinity, {VARIES, VARIES, VARIES}, false},
    {EXTRA_SIGNAL_STACK, SYS_sigaltstack, {VARIES, VARIES}, false},
    {EXTRA_TIMEOUTS, SYS_getsockopt, {VARIES, SOL_SOCKET, SO_RCVTIMEO, VARIES}, false},
    {EXTRA_TIMEOUTS, SYS_ioctl, {VARIES, TCGETS, VARIES}, true},
    {EXTRA_RESTART, SYS_restart_syscall, {0}, false},
    {EXTRA_BARRIER, SYS_membarrier, {MEMBARRIER_CMD_PRIVATE_EXPEDITED, VARIES}, false},
    {EXTRA_BARRIER, SYS_membarrier, {MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, VARIES}, false},
    {EXTRA_OWN_DESCRIPTORS, SYS_clone, {THREAD | CLONE_VFORK | CLONE_UNTRACED | IMPOSSIBLE_CLONE, VARIES}, false},
    {EXTRA_OWN_DESCRIPTORS | EXTRA_TRACKER | EXTRA_SNAPSHOT | EXTRA_REPORTS, SYS_close_range, {VARIES, VARIES, VARIES}, true},
    {EXTRA_OWN_DESCRIPTORS, SYS_unshare, {VARIES}, true},
    {EXTRA_TRACKER, SYS_userfaultfd, {VARIES}, false},
    {EXTRA_TRACKER, SYS_ioctl, {VARIES, UFFDIO_API, VARIES}, false},
    {EXTRA_TRACKER, SYS_ioctl, {VARIES, UFFDIO_REGISTER, VARIES}, false},
    {EXTRA_TRACKER, SYS_ioctl, {VARIES, UFFDIO_UNREGISTER, VARIES}, false},
    {EXTRA_TRACKER, SYS_ioctl, {VARIES, PAGEMAP_SCAN_IOCTL, VARIES}, false},
    {EXTRA_TRACKER, SYS_process_vm_readv, {VARIES, VARIES, VARIES, VARIES}, true},
    {EXTRA_TRACKER | EXTRA_SNAPSHOT | EXTRA_REPORTS, SYS_dup3, {VARIES, VARIES, VARIES}, true},
    {EXTRA_SNAPSHOT, SYS_clone, {CLONE_UNTRACED | IMPOSSIBLE_CLONE}, false},
    {EXTRA_SNAPSHOT | EXTRA_REPORTS, SYS_wait4, {VARIES, VARIES, VARIES}, false},
    {EXTRA_SNAPSHOT, SYS_getrusage, {VARIES, VARIES}, false},
    {EXTRA_SNAPSHOT | EXTRA_REPORTS, SYS_kill, {VARIES, VARIES}, false},
    {EXTRA_SNAPSHOT, SYS_prctl, {PR_SET_PDEATHSIG, VARIES}, false},
    {EXTRA_SCHEDULING, SYS_sched_getscheduler, {VARIES}, false},
    {EXTRA_SCHEDULING, SYS_sched_getparam, {VARIES, VARIES}, false},
    {EXTRA_SCHEDULING, SYS_sched_getaffinity, {VARIES, VARIES, VARIES}, true},
    {EXTRA_SCHEDULING, SYS_getpriority, {VARIES, VARIES}, false},
    {EXTRA_SCHEDULING, SYS_setpriority, {VARIES, VARIES, VARIES}, true},
    {EXTRA_SCHEDULING, SYS_sched_setscheduler, {VARIES, VARIES, VARIES}, true},
    {EXTRA_SCHEDULING, SYS_sched_setaffinity, {VARIES, VARIES, VARIES}, true},
    {EXTRA_SCHEDULING, SYS_futex, {VARIES, FUTEX_LOCK_PI_PRIVATE}, false},
    {EXTRA_SCHEDULING, SYS_futex, {VARIES, FUTEX_UNLOCK_PI_PRIVATE}, false},
    {EXTRA_REPORTS, SYS_clone, {CLONE_VM | IMPOSSIBLE_CLONE, VARIES}, true},
    {EXTRA_REPORTS, SYS_clone, {CLONE_VM | CLONE_VFORK | SIGCHLD | IMPOSSIBLE_CLONE, VARIES}, true},
    {EXTRA_REPORTS, SYS_execveat, {VARIES, VARIES, VARIES, VARIES}, true},
    {EXTRA_REPORTS, SYS_setpgid, {VARIES, VARIES}, true},
    {EXTRA_REPORTS, SYS_fcntl, {VARIES, F_DUPFD, VARIES}, true},
    {EXTRA_REPORTS, SYS_getuid, {0}, true},
    {EXTRA_REPORTS, SYS_geteuid, {0}, true},
    {EXTRA_REPORTS, SYS_getgid, {0}, true},
    {EXTRA_REPORTS, SYS_getegid, {0}, true},
    {EXTRA_REPORTS, SYS_ppoll, {VARIES, VARIES, VARIES}, true},
    {EXTRA_REPORTS, SYS_socket, {AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, VARIES}, true},
    {EXTRA_REPORTS, SYS_socketpair, {AF_UNIX, VARIES, 0, VARIES}, true},
    {EXTRA_REPORTS, SYS_sendmsg, {VARIES, VARIES, VARIES}, true},
    {EXTRA_REPORTS, SYS_sendto, {VARIES, VARIES, VARIES, VARIES}, true},
    {EXTRA_REPORTS, SYS_recvfrom, {VARIES, VARIES, VARIES, VARIES}, true},
    {EXTRA_REPORTS, SYS_shutdown, {VARIES, SHUT_WR}, true},
    {EXTRA_REPORTS, SYS_prctl, {PR_GET_NAME, VARIES}, true},
    {EXTRA_REPORTS, SYS_timer_create, {VARIES, VARIES, VARIES}, true},
    {EXTRA_REPORTS, SYS_timer_settime, {VARIES, VARIES, VARIES}, true},

    /* Last, since systemd's @system-service kills for it, and each death takes another child. */
    {EXTRA_MINCORE, SYS_sysinfo, {VARIES}, false},
    {EXTRA_MINCORE, SYS_mincore, {VARIES, VARIES, VARIES}, false},
};
/* clang-format on */

enum { TRIED_EXTRAS = EXTRA_NO_NEW_PRIVS_UNSET - 1 };

/* A word of struct seccomp_data, if it is the same in every such call. */
static bool load_word(const struct trial *trial, uint32_t offset, uint32_t *word)
{
    size_t index = (offset - offsetof(struct seccomp_data, args)) / sizeof(uint64_t);
    if (offset == offsetof(struct seccomp_data, nr))
        *word = (uint32_t)trial->number;
    else if (offset == offsetof(struct seccomp_data, arch))
        *word = OWN_ARCH;
    else if (index < COUNT(trial->arguments) && trial->arguments[index] != VARIES)
        *word = (uint32_t)((uint64_t)trial->arguments[index] >> offset % sizeof(uint64_t) * 8);
    else
        return false;
    return true;
}

/* Knows the instructions that libseccomp and people write. Any other may kill. */
static uint32_t action_for(const struct sock_fprog *program, const struct trial *trial)
{
    uint32_t word = 0;
    for (size_t at = 0; at < program->len; at++) {
        struct sock_filter step = program->filter[at];
        switch (step.code) {
        case BPF_RET | BPF_K:
            return step.k & SECCOMP_RET_ACTION_FULL;
        case BPF_LD | BPF_W | BPF_ABS:
            if (!load_word(trial, step.k, &word))
                return SECCOMP_RET_KILL_PROCESS;
            break;
        case BPF_ALU | BPF_AND | BPF_K:
            word &= step.k;
            break;
        case BPF_JMP | BPF_JA:
            at += step.k;
            break;
        case BPF_JMP | BPF_JEQ | BPF_K:
            at += word == step.k ? step.jt : step.jf;
            break;
        case BPF_JMP | BPF_JGE | BPF_K:
            at += word >= step.k ? step.jt : step.jf;
            break;
        case BPF_JMP | BPF_JGT | BPF_K:
            at += word > step.k ? step.jt : step.jf;
            break;
        case BPF_JMP | BPF_JSET | BPF_K:
            at += word & step.k ? step.jt : step.jf;
            break;
        default:
            return SECCOMP_RET_KILL_PROCESS;
        }
    }
    return SECCOMP_RET_KILL_PROCESS;
}

/* Signal masks are read by any address, and a bad `how` then changes nothing. */
static bool is_readable(uintptr_t start, size_t size)
{
    for (uintptr_t page = align_down(start, SMALLEST_PAGE_BYTES); page < start + size;
         page += SMALLEST_PAGE_BYTES)
        if (!page || sys(rt_sigprocmask, VARIES, page, NULL, sizeof(uint64_t)) != -EINVAL)
            return false;
    return start + size > start;
}

unsigned extras_allowed_by(uintptr_t address)
{
    const struct sock_fprog *program = (const void *)address;
    if (!is_readable(address, sizeof *program) ||
        !is_readable((uintptr_t)program->filter, program->len * sizeof *program->filter))
        return 0;
    unsigned allowed = TRIED_EXTRAS;
    for (const struct trial *trial = trials; trial < trials + COUNT(trials); trial++) {
        uint32_t action = action_for(program, trial);
        if (action != SECCOMP_RET_ALLOW && action != SECCOMP_RET_LOG &&
            !(action == SECCOMP_RET_ERRNO && trial->may_be_refused))
            allowed &= ~trial->extra;
    }
    return allowed;
}

/* Shared with the child, which may die at any call. */
struct findings {
    volatile bool can_be_reaped, is_ready;
    volatile size_t done;
    volatile unsigned allowed;
};

static volatile sig_atomic_t trapped;

static void note_trap(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info, (void)context;
    trapped = true;
}

static bool passes(const struct trial *trial)
{
    const long *a = trial->arguments;
    trapped = false;
    long result = arch_syscall(trial->number, a[0], a[1], a[2], a[3], VARIES, VARIES);
    if (trial->number == SYS_clone && result == 0) /* before Linux 5.2 */
        sys(exit, 0);
    bool refused = result >= 0 || result == -EPERM || result == -EACCES || result == -ENOSYS;
    return !trapped && (!refused || trial->may_be_refused);
}

static void run_trials(struct findings *findings)
{
    /* The loader has used the first call under this filter. A limit of one byte stops a core from
     * going to a pipe too, should the second kill. */
    sys(prlimit64, 0, RLIMIT_CORE, &((struct rlimit){1, 1}), NULL);
    findings->can_be_reaped = sys(wait4, VARIES, NULL, VARIES) == -EINVAL;
    if (!findings->can_be_reaped || sys(prctl, PR_SET_DUMPABLE, 0))
        return;

    /* Returning from a handler also leaves restart_syscall with nothing to restart. */
    struct kernel_action action = {.handler = note_trap, .flags = SA_SIGINFO};
    arch_complete_action(&action);
    sys_signal_action(SIGSYS, &action, NULL);
    sys_signal_mask(SIG_SETMASK, ALL_BUT_SIGSYS);
    sys(tgkill, sys_getpid(), sys_gettid(), SIGSYS);
    if (!trapped)
        return;
    if (!findings->is_ready && sys(prctl, PR_GET_NO_NEW_PRIVS) == 0)
        findings->allowed |= EXTRA_NO_NEW_PRIVS_UNSET;
    findings->is_ready = true;
    for (; findings->done < COUNT(trials); findings->done++)
        if ((findings->allowed & trials[findings->done].extra) && !passes(&trials[findings->done]))
            findings->allowed &= ~trials[findings->done].extra;
}

/* Returns once the child has ended. It sends no signal, and no wait of the program's sees it.
 *
 * A filter cannot see the flags of clone3, so that call is as safe as starting a thread. One that
 * cares about flags refuses it, and may then kill for anything but a thread. Containers care only
 * about namespaces and answer with an error, as a request for an impossible thread shows. */
static long start_child(void)
{
    enum { FLAGS = CLONE_FILES | CLONE_VFORK | CLONE_UNTRACED };
    long child = sys(clone3, &(struct clone_args){.flags = FLAGS}, CLONE_ARGS_SIZE_VER0);
    if ((child == -ENOSYS || child == -EPERM) && sys(clone, THREAD | CLONE_NEWUSER) == -EPERM)
        child = sys(clone, FLAGS);
    return child;
}

unsigned extras_try(void)
{
    long page = sys(mmap, NULL, sizeof(struct findings), PROT_READ | PROT_WRITE,
                    MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (page < 0)
        return 0;
    struct findings *findings = (void *)page;
    findings->allowed = TRIED_EXTRAS;
    while (findings->done < COUNT(trials)) {
        long child = start_child();
        if (child == 0) {
            run_trials(findings);
            sys(exit_group, 0);
        }
        while (child > 0 && findings->can_be_reaped && sys(wait4, child, NULL, __WALL) == -EINTR)
            continue;
        if (child < 0 || !findings->is_ready)
            break;
        if (findings->done < COUNT(trials))
            findings->allowed &= ~trials[findings->done++].extra;
    }
    unsigned allowed = findings->done == COUNT(trials) ? findings->allowed : 0;
    sys(munmap, page, sizeof *findings);
    return allowed;
}
