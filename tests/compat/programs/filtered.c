/* What works under a seccomp filter, and what must not kill under one. A case's argument names a
 * profile for the program to install itself; `confine` gives it one from the start. */
#include "filters.h"
#include "profiles.h"
#include "victims.h"

static void enter_profile(void)
{
    if (case_argument)
        need(profile_install(case_argument));
    churn(16 * MIB);
}

static long minor_faults(void)
{
    struct rusage usage;
    must(getrusage(RUSAGE_SELF, &usage) == 0);
    return usage.ru_minflt;
}

/* Returns how many more pages are resident after a block has had to move. A copy has them all. */
static size_t move_sparse_block(size_t size)
{
    char *block = opaque(malloc(size));
    block[size / 2] = 1;
    opaque(malloc(size)); /* in the way of growing in place */
    long before = minor_faults();
    block = realloc(block, 2 * size);
    must(block && block[size / 2] == 1);
    size_t faults = (size_t)(minor_faults() - before);
    free(block);
    return faults;
}

CASE(pages_move)
{
    enter_profile();
    need(!prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0));
    size_t faults = move_sparse_block(64 * MIB);
    check(faults < 64 * MIB / PAGE / 4, "realloc copied: %zu faults", faults);
}

static atomic_bool done;

static void *churn_until_done(void *unused)
{
    churn(256 * MIB);
    done = true;
    return unused;
}

/* Waits outside the gate, where no stop holds it up for long. */
CASE(lowest_descriptor)
{
    enter_profile();
    int file = scratch_file(0);
    pthread_t thread = start(churn_until_done, NULL);
    while (!done) {
        close(STDIN_FILENO);
        struct timespec moment = {0, 200000};
#ifdef __x86_64__
        long result = SYS_nanosleep;
        __asm__ volatile("syscall" : "+a"(result) : "D"(&moment), "S"(0) : "rcx", "r11", "memory");
#else
        nanosleep(&moment, NULL);
#endif
        must(dup(file) == STDIN_FILENO);
    }
    join(thread);
}

static void *bring_on_the_trial(void *unused)
{
    churn(4 * MIB);
    done = true;
    return unused;
}

static void redirect_during_the_trial(void)
{
    int file = scratch_file(0);
    start(bring_on_the_trial, NULL);
    while (!done)
        must(close(STDIN_FILENO) == 0 && dup(file) == STDIN_FILENO);
}

CASE(lowest_descriptor_during_the_trial)
{
    for (int i = 0; i < 60; i++)
        reap(fork_to(redirect_during_the_trial), "a child");
}

CASE(no_child_is_seen)
{
    sigset_t children, pending;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    sigprocmask(SIG_BLOCK, &children, NULL);
    struct rlimit core;
    must(getrlimit(RLIMIT_CORE, &core) == 0);
    core.rlim_cur = core.rlim_max;
    must(setrlimit(RLIMIT_CORE, &core) == 0);
    enter_profile();
    must(sigpending(&pending) == 0 && !sigismember(&pending, SIGCHLD));
    must(waitpid(-1, NULL, WNOHANG | __WALL) < 0 && errno == ECHILD);
    must(access("core", F_OK) != 0);
}

CASE(double_free)
{
    enter_profile();
    void *block = opaque(malloc(100));
    free(block);
    free(opaque(block));
    fail("the second free returned");
}

static void use_every_extra(void)
{
    move_sparse_block(8 * MIB);
    churn(64 * MIB);
}

static long inline_call(long number, long a, long b, long c)
{
#ifdef __x86_64__
    register long zero __asm__("r10") = 0, zero_too __asm__("r8") = 0;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(zero), "r"(zero_too)
                     : "rcx", "r11", "memory");
    return number;
#else
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b;
    register long x2 __asm__("x2") = c, x3 __asm__("x3") = 0, x4 __asm__("x4") = 0;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4) : "memory");
    return x0;
#endif
}

static const struct sock_fprog *killing_for_extras(void)
{
    static const int extras[] = {SYS_mremap, SYS_msync, SYS_mincore, SYS_ioctl, SYS_prlimit64};
    profile.len = 0;
    PROFILE_ADD(BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)));
    PROFILE_ANSWER(extras, SECCOMP_RET_KILL_PROCESS);
    PROFILE_ADD(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
    return &profile;
}

CASE(inline_filter)
{
    use_every_extra();
    need(!inline_call(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1, 0));
    need(!inline_call(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, (long)killing_for_extras()));
    use_every_extra();
}

/* Docker leaves no_new_privs unset, which takes a privileged launcher. */
CASE(inline_filter_in_a_container)
{
    if (!case_argument) {
        static struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
        need(!prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) &&
             !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){1, &allow}));
        exec_self("inline_filter", NULL);
    }
}

static void *move_pages(void *unused)
{
    for (char *block = NULL; !done; free(block)) {
        block = opaque(filled(300 * KIB, 1));
        block = realloc(block, 4 * MIB);
    }
    return unused;
}

static void confine_all_threads(void)
{
    pthread_t threads[] = {start(move_pages, NULL), start(move_pages, NULL)};
    nap(2);
    need(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    need(!syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC,
                  killing_for_extras()));
    nap(2);
    done = true;
    for (size_t i = 0; i < COUNT(threads); i++)
        join(threads[i]);
}

CASE(filter_from_another_thread)
{
    for (int i = 0; i < 10; i++)
        reap(fork_to(confine_all_threads), "a child");
}

/* As the filters of browsers do. */
CASE(only_threads_may_start)
{
    if (!case_argument) {
        static const int unreadable[] = {SYS_clone3};
        PROFILE_ADD(BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)));
        PROFILE_ANSWER(unreadable, SECCOMP_RET_ERRNO | ENOSYS);
        PROFILE_ADD(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clone, 0, 3));
        PROFILE_ADD(BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[0])));
        PROFILE_ADD(BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, CLONE_THREAD, 1, 0));
        PROFILE_ADD(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS));
        PROFILE_ADD(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
        need(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
        need(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &profile));
        exec_self("only_threads_may_start", "confined");
    }
    use_every_extra();
}

CASE(filter_at_a_bad_address)
{
    struct sock_fprog torn = {100,
                              (void *)((char *)map_anonymous(2 * PAGE, MAP_PRIVATE) + PAGE - 8)};
    must(munmap((char *)torn.filter + 8, PAGE) == 0);
    need(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    must(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, (void *)16) && errno == EFAULT);
    must(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &torn) && errno == EFAULT);
}

static void expect_held_where_children_see_nothing(int advice)
{
    word *place = map_anonymous(4 * MIB, MAP_PRIVATE);
    need(!inline_call(SYS_madvise, (long)place, 4 * MIB, advice));
    expect_held_in(place);
}

CASE(kept_from_children)
{
    expect_held_where_children_see_nothing(MADV_DONTFORK);
}

CASE(wiped_in_children)
{
    expect_held_where_children_see_nothing(MADV_WIPEONFORK);
}

CASE(held_in_the_heap)
{
    expect_held_in(filled(VICTIMS * sizeof(word), 0));
}

enum { HOLDER_BYTES = 400000 };

static NOINLINE void plant_in_a_freed_block(word *volatile *way_there)
{
    char *holder = opaque(malloc(HOLDER_BYTES));
    *way_there = (word *)(holder + HOLDER_BYTES / 2);
    free(holder);
    plant(*way_there);
}

/* Only the heap leads to the holder, which has lost its pages and may lose these too. */
CASE(held_in_a_freed_block)
{
    word *volatile *way_there = filled(sizeof *way_there, 0);
    churn(16 * MIB);
    plant_in_a_freed_block(way_there);
    free_victims();
    bool reused = spray();
    check(!reused || !**way_there, "a freed block was reused while a freed block pointed to it");
}

static bool has_child(void)
{
    siginfo_t info;
    return waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0;
}

CASE(exec_beside_a_snapshot)
{
    if (case_argument) {
        check(!has_child(), "the new program has a child");
        return;
    }
    keep_alive(64 * MIB);
    start(churn_until_done, NULL);
    await(has_child(), nap(1));
    exec_self("exec_beside_a_snapshot", "afterwards");
}
