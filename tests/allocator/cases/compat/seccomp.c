/* Under a seccomp filter the library keeps to its documented system calls, and does without the
 * others where they are refused. */
#include "bystander.h"
#include "kernel_features.h"
#include "victims.h"
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>

enum { ANY = -1 };

/* Allows a call, or only those of its uses where one argument has one value. */
struct rule {
    int call, argument;
    unsigned value;
};

#define ALLOW(name)        \
    {                      \
        SYS_##name, ANY, 0 \
    }
#define ALLOW_ADVICE(advice)   \
    {                          \
        SYS_madvise, 2, advice \
    }

/* clang-format off */
static const struct rule basic[] = {
    ALLOW(mmap), ALLOW(munmap), ALLOW(mprotect), ALLOW(futex), ALLOW(tgkill), ALLOW(getpid),
    ALLOW(gettid), ALLOW(rt_sigaction), ALLOW(rt_sigprocmask), ALLOW(rt_sigpending),
    ALLOW(rt_sigreturn), ALLOW(clock_gettime), ALLOW(sched_yield), ALLOW(getrandom), ALLOW(openat),
    ALLOW(newfstatat), ALLOW(getdents64), ALLOW(read), ALLOW(pread64), ALLOW(write), ALLOW(close),
    ALLOW_ADVICE(MADV_DONTNEED), ALLOW_ADVICE(MADV_HUGEPAGE), ALLOW_ADVICE(MADV_NOHUGEPAGE),
    ALLOW_ADVICE(MADV_WIPEONFORK), ALLOW_ADVICE(GUARD_INSTALL), ALLOW_ADVICE(GUARD_REMOVE),
    {SYS_prctl, 0, PR_GET_SECCOMP}, {SYS_prctl, 0, PR_SET_NAME},
    /* glibc makes these to start and end a thread. */
    ALLOW(clone), ALLOW(clone3), ALLOW(set_robust_list), ALLOW(rseq), ALLOW(exit),
    /* The case makes these itself. */
    ALLOW(exit_group), ALLOW(getrusage), ALLOW(wait4),
};

/* What else it takes to exec a dynamically linked program. */
static const struct rule loading[] = {
    ALLOW(execve), ALLOW(brk), ALLOW(fstat), ALLOW(faccessat), ALLOW(set_tid_address),
    ALLOW(prlimit64),
#ifdef __x86_64__
    ALLOW(access), ALLOW(arch_prctl),
#endif
};
/* clang-format on */

static struct sock_filter code[256];
static struct sock_fprog filter = {0, code};

static void emit(unsigned short operation, unsigned operand, unsigned char skipped_if_unequal)
{
    code[filter.len++] = (struct sock_filter){operation, 0, skipped_if_unequal, operand};
}

static void allow(const struct rule *rules, size_t count)
{
    for (const struct rule *rule = rules; rule < rules + count; rule++) {
        emit(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr), 0);
        emit(BPF_JMP | BPF_JEQ | BPF_K, rule->call, rule->argument == ANY ? 1 : 3);
        if (rule->argument != ANY) {
            size_t offset = offsetof(struct seccomp_data, args) + rule->argument * sizeof(uint64_t);
            emit(BPF_LD | BPF_W | BPF_ABS, offset, 0);
            emit(BPF_JMP | BPF_JEQ | BPF_K, rule->value, 1);
        }
        emit(BPF_RET | BPF_K, SECCOMP_RET_ALLOW, 0);
    }
}

enum scope { THIS_THREAD, ALL_THREADS };

static void confine(unsigned otherwise, enum scope scope)
{
    allow(basic, COUNT(basic));
    emit(BPF_RET | BPF_K, otherwise, 0);
    need(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    if (scope == THIS_THREAD)
        need(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
    else
        need(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &filter) ==
             0);
}

static void exercise(void)
{
    char *block = filled(2 * MIB, 1);
    for (size_t size = 4 * MIB; size <= 32 * MIB; size *= 2) {
        opaque(malloc(2 * MIB)); /* In the way of growing in place. */
        block = realloc(block, size);
        must(block && holds(block, 2 * MIB, 1));
    }
    free(block);
    expect_full_service();
    reap(fork_to(churn_bounded), "the child");
}

/* The filter is there before the library is loaded, as under systemd or in a container. */
static void exercise_after_exec(const char *name, unsigned otherwise)
{
    if (!case_argument) {
        allow(loading, COUNT(loading));
        confine(otherwise, ALL_THREADS);
        exec_self(name, "confined");
    }
    exercise();
}

CASE(killing_filter_from_the_start)
{
    exercise_after_exec("killing_filter_from_the_start", SECCOMP_RET_KILL_PROCESS);
}

CASE(killing_filter_before_first_audit)
{
    confine(SECCOMP_RET_KILL_PROCESS, THIS_THREAD);
    exercise();
}

CASE(killing_filter_after_audits)
{
    churn(100 * MIB);
    free(filled(8 * MIB, 1));
    confine(SECCOMP_RET_KILL_PROCESS, THIS_THREAD);
    exercise();
}

CASE(killing_filter_during_audits)
{
    start_churning();
    churn(100 * MIB);
    confine(SECCOMP_RET_KILL_PROCESS, ALL_THREADS);
    churn(100 * MIB);
    stop_churning();
    exercise();
}

CASE_WITH(other_calls_answer_enosys, "syscalls=all")
{
    exercise_after_exec("other_calls_answer_enosys", SECCOMP_RET_ERRNO | ENOSYS);
}

CASE_WITH(other_calls_answer_eperm, "syscalls=all")
{
    exercise_after_exec("other_calls_answer_eperm", SECCOMP_RET_ERRNO | EPERM);
}

CASE_WITH(other_calls_begin_to_answer_eperm, "syscalls=all")
{
    churn(100 * MIB);
    free(filled(8 * MIB, 1));
    confine(SECCOMP_RET_ERRNO | EPERM, ALL_THREADS);
    exercise();
}
