/* What a stop needs, it shares: signal 33, stacks, processors and the places for threads. */
#include "bystander.h"
#include "stops.h"
#include <dirent.h>
#include <ucontext.h>

enum { SHARED_SIGNAL = 33 };

static atomic_int worker_id, expecting, received;
static atomic_bool done;
static struct raw_action previous;

static void *spin(void *unused)
{
    worker_id = gettid();
    while (!done)
        sched_yield();
    return unused;
}

/* As libcap's libpsx does. */
static void take_or_pass_on(int number, siginfo_t *info, void *context)
{
    static __thread int depth;
    if (info->si_code == SI_TKILL && atomic_exchange(&expecting, 0)) {
        received++;
    } else if ((uintptr_t)previous.handler > (uintptr_t)SIG_IGN) {
        check(++depth < 10, "the handlers of signal 33 call each other in a loop");
        previous.handler(number, info, context);
        depth--;
    }
}

static void exchange_action(bool through_libc, const struct raw_action *action,
                            struct raw_action *old)
{
    must((through_libc ? syscall(SYS_rt_sigaction, SHARED_SIGNAL, action, old, sizeof(long))
                       : INLINE(rt_sigaction, SHARED_SIGNAL, action, old, sizeof(long))) == 0);
}

static void share_signal(bool through_libc)
{
    start(spin, NULL);
    await(worker_id, nap(1));
    for (int round = 0; round < 4; round++) {
        struct raw_action action = {0};
        exchange_action(through_libc, NULL, &action);
        if (action.handler != take_or_pass_on) {
            previous = action;
            action.handler = take_or_pass_on;
            exchange_action(through_libc, &action, NULL);
        }
        expecting = 1;
        must(tgkill(getpid(), worker_id, SHARED_SIGNAL) == 0);
        await(received > round, nap(1));
        churn_through_audits(2);
        alarm(PATIENCE_S);
        must(setgid(getgid()) == 0); /* glibc sends it to every thread, and waits */
    }
    must(stats().signals && !stats().abandoned_audits);
}

CASE(signal_33_is_shared)
{
    share_signal(true);
}

CASE(signal_33_is_shared_by_inline_calls)
{
    share_signal(false);
}

static void on_signal(int number)
{
    received += number;
}

CASE(handlers_read_back_as_they_were_set)
{
    struct sigaction found;
    struct raw_action raw;
    must(signal(SIGUSR1, on_signal) == SIG_DFL && sigaction(SIGUSR1, NULL, &found) == 0);
    must(found.sa_handler == on_signal && !(found.sa_flags & SA_SIGINFO));
    must(syscall(SYS_rt_sigaction, SIGUSR1, NULL, &raw, sizeof(long)) == 0);
    must((void *)raw.handler == (void *)on_signal);
    must(raise(SIGUSR1) == 0 && received == SIGUSR1);
    must(signal(SIGUSR1, SIG_IGN) == on_signal && signal(SIGUSR1, SIG_DFL) == SIG_IGN);
}

static void *spin_with_stack(void *argument)
{
    const stack_t *stack = argument;
    stack_t found;
    must(sigaltstack(stack, NULL) == 0 && sigaltstack(NULL, &found) == 0);
    must(found.ss_sp == stack->ss_sp && found.ss_size == stack->ss_size && !found.ss_flags);
    for (pid_t id = gettid(); !done; sched_yield())
        check(id == gettid(), "thread %d went on with the registers of thread %d", gettid(), id);
    return NULL;
}

static void churn_beside_threads_with(size_t stack_bytes, size_t count)
{
    char *guard = map_anonymous(PAGE + stack_bytes, MAP_PRIVATE);
    must(mprotect(guard, PAGE, PROT_NONE) == 0);
    stack_t stack = {.ss_sp = guard + PAGE, .ss_size = stack_bytes};
    pthread_t threads[count];
    for (size_t i = 0; i < count; i++)
        threads[i] = start(spin_with_stack, &stack);
    await(stats().signals > 10 * count, churn(4 * MIB));
    done = true;
    for (size_t i = 0; i < count; i++)
        join(threads[i]);
}

/* Which is harmless if only a fatal signal would use it. */
CASE(threads_share_an_alternate_stack)
{
    churn_beside_threads_with(64 * KIB, 3);
}

CASE(alternate_stack_is_too_small_for_a_frame)
{
    enum { LEAST_ON_X86 = 2048, LEAST_ON_AARCH64 = 5120 };
    bool tiny_is_allowed =
        !sigaltstack(&(stack_t){.ss_sp = malloc(8 * KIB), .ss_size = LEAST_ON_X86}, NULL);
    churn_beside_threads_with(tiny_is_allowed ? LEAST_ON_X86 : LEAST_ON_AARCH64, 1);
}

static void allocate_and_sleep(void)
{
    for (int i = 0; i < 100000; i++) {
        free(opaque(malloc(i % 1000 ? 1000 : 100000)));
        if (i % 10000 == 0)
            nap(1);
    }
}

static void expect_fiber_to_use_little(void)
{
    enum { ROOM = 256 * KIB, PAINT = 0xa5, AMPLE = 4 * KIB };
    static ucontext_t home, fiber;
    free(opaque(malloc(1))), nap(1); /* binds the symbols */
    unsigned char *stack = memset(map_anonymous(ROOM, MAP_PRIVATE), PAINT, ROOM);
    must(getcontext(&fiber) == 0);
    fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = ROOM};
    fiber.uc_link = &home;
    makecontext(&fiber, allocate_and_sleep, 0);
    must(swapcontext(&home, &fiber) == 0);
    size_t used = ROOM;
    while (stack[ROOM - used] == PAINT)
        used--;
    check(used < AMPLE, "%zu bytes of the fiber's stack were used", used);
    stack_t found;
    must(sigaltstack(NULL, &found) == 0 && found.ss_flags == SS_DISABLE);
}

CASE_WITH(small_fiber_starts_the_markers, "audit=concurrent,markers=2")
{
    expect_fiber_to_use_little();
}

CASE(small_fiber_is_stopped)
{
    start_churning();
    expect_fiber_to_use_little();
    stop_churning();
}

static void *sleep_once(void *unused)
{
    nap(300);
    done = true;
    return unused;
}

CASE(clock_is_faked)
{
    if (!case_argument) {
        execlp("faketime", "faketime", "-m", "-f", "2020-01-01 00:00:00", program_invocation_name,
               "clock_is_faked", "frozen", NULL);
        skip("faketime: %m");
    }
    alarm(PATIENCE_S);
    start(sleep_once, NULL);
    while (!done)
        markus_audit(), churn(MIB);
    check(stats().pause_total_us, "the library's own clock stands still");
}

static void *churn_specially(void *policy)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    struct sched_param priority = {sched_get_priority_min((int)(long)policy)};
    must(sched_setaffinity(0, sizeof one, &one) == 0);
    need(sched_setscheduler(0, (int)(long)policy, &priority) == 0);
    must(setpriority(PRIO_PROCESS, 0, 5) == 0);
    churn_through_audits(2);
    must(sched_getscheduler(0) == (long)policy && getpriority(PRIO_PROCESS, 0) == 5);
    return NULL;
}

static bool threads_are_like_the_first(void)
{
    cpu_set_t ours, theirs;
    must(sched_getaffinity(0, sizeof ours, &ours) == 0);
    bool alike = true;
    DIR *tasks = opendir("/proc/self/task");
    for (struct dirent *task; alike && (task = readdir(tasks));) {
        pid_t id = atoi(task->d_name);
        if (id && sched_getaffinity(id, sizeof theirs, &theirs) == 0)
            alike = sched_getscheduler(id) == sched_getscheduler(0) && CPU_EQUAL(&ours, &theirs) &&
                    getpriority(PRIO_PROCESS, id) == getpriority(PRIO_PROCESS, 0);
    }
    closedir(tasks);
    return alike;
}

static void expect_threads_like_the_first(long policy)
{
    join(start(churn_specially, (void *)policy));
    await(stats().parallel_audits, churn(4 * MIB));
    await(threads_are_like_the_first(), nap(5)); /* each sees to that when it first runs */
}

CASE_WITH(markers_started_by_a_batch_thread, "audit=parallel,markers=2")
{
    expect_threads_like_the_first(SCHED_BATCH);
}

CASE_WITH(markers_started_by_a_real_time_thread, "audit=parallel,markers=2")
{
    expect_threads_like_the_first(SCHED_FIFO);
}

static void *rest(void *unused)
{
    for (;;)
        pause();
    return unused;
}

static void start_workers_up_to_limit(bool limit_comes_first)
{
    enum { LIMIT = 8 };
    const unsigned unused_id = (1U << 30) + (unsigned)getpid();
    need(setgid(unused_id) == 0 && setuid(unused_id) == 0);
    if (!limit_comes_first)
        await(stats().parallel_audits, churn(4 * MIB));
    must(setrlimit(RLIMIT_NPROC, &(struct rlimit){LIMIT, LIMIT}) == 0);
    for (int i = 1; i < LIMIT; i++) {
        churn_through_audits(1);
        start(rest, NULL);
    }
}

CASE_WITH(markers_keep_out_of_a_low_limit, "audit=parallel,markers=3")
{
    start_workers_up_to_limit(true);
}

CASE_WITH(markers_give_way_at_a_limit, "audit=parallel,markers=3")
{
    start_workers_up_to_limit(false);
}

/* glibc takes that room from every stack. The harm comes when it nearly fills one. */
CASE_WITH(much_room_is_kept_for_tls, "audit=concurrent,markers=2")
{
    if (case_argument) {
        keep_alive(4 * MIB);
        await(stats().parallel_audits > 1, churn(4 * MIB));
        return;
    }
    for (size_t room = 336000; room <= 464000; room += 32000) {
        char setting[64];
        snprintf(setting, sizeof setting, "glibc.rtld.optional_static_tls=%zu", room);
        setenv("GLIBC_TUNABLES", setting, 1);
        pid_t child = fork();
        if (child == 0)
            exec_self("much_room_is_kept_for_tls", "child");
        reap(child, setting);
    }
}

static void *tick_in_real_time(void *longest)
{
    need(sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){1}) == 0);
    for (double before = seconds(CLOCK_MONOTONIC), now; !done; before = now) {
        nap(1);
        now = seconds(CLOCK_MONOTONIC);
        *(double *)longest = now - before > *(double *)longest ? now - before : *(double *)longest;
    }
    return NULL;
}

static void *churn_when_idle(void *unused)
{
    must(sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){0}) == 0);
    while (!done)
        churn(MIB);
    return unused;
}

static void *spin_when_idle(void *unused)
{
    must(sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){0}) == 0);
    while (!done)
        must(sched_getscheduler(0) == SCHED_IDLE);
    return unused;
}

static void hog(void)
{
    for (alarm(PATIENCE_S);;)
        opaque(NULL);
}

/* It is raised in order to answer, and must never find itself so. */
CASE_WITH(idle_thread_answers_on_a_busy_processor, "ratio=1000,floor=256K")
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    need(geteuid() == 0 && sched_setaffinity(0, sizeof one, &one) == 0);
    pid_t other_work = fork_to(hog);
    pthread_t idler = start(spin_when_idle, NULL);
    await(stats().signals, churn(MIB));
    churn_through_audits(20);
    done = true;
    kill(other_work, SIGKILL);
    wait_status(other_work);
    join(idler);
    check(stats().bytes_released, "no audit has released anything");
}

static void *churn_for_two_seconds(void *unused)
{
    for (double until = seconds(CLOCK_MONOTONIC) + 2; seconds(CLOCK_MONOTONIC) < until;)
        churn(MIB);
    done = true;
    return unused;
}

/* The first thread is never raised. It gets a slice every second or so, and only then answers. */
CASE_WITH(starved_thread_is_waited_for, "audit=inline,ratio=1000,floor=256K")
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    must(sched_setaffinity(0, sizeof one, &one) == 0);
    pid_t other_work = fork_to(hog);
    pthread_t churner = start(churn_for_two_seconds, NULL);
    must(sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){0}) == 0);
    while (!done)
        opaque(NULL);
    kill(other_work, SIGKILL);
    wait_status(other_work);
    join(churner);
    check(stats().abandoned_audits <= 8, "%d audits did not wait for it",
          (int)stats().abandoned_audits);
}

/* Left at its own priority, the thread that makes the stop gets a slice every second or so. */
CASE_WITH(real_time_thread_does_not_wait_for_an_idle_one, "audit=inline,ratio=1000,floor=256K")
{
    double longest = 0;
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    must(sched_setaffinity(0, sizeof one, &one) == 0);
    keep_alive(96 * MIB);
    pid_t other_work = fork_to(hog);
    pthread_t ticker = start(tick_in_real_time, &longest), idler = start(churn_when_idle, NULL);
    for (uint64_t wanted = stats().audits + 2, naps = 0; stats().audits < wanted && naps < 400;
         naps++)
        nap(10);
    done = true;
    kill(other_work, SIGKILL);
    wait_status(other_work);
    join(ticker), join(idler);
    check(longest < 0.5, "the real-time thread was held up for %.0f ms", longest * 1e3);
}
