/* The guarantee, for threads that are not signalled: the only pointers are in their registers, or
 * they come out of their waits by the side doors. */
#include "stops.h"
#include <poll.h>
#include <setjmp.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/timerfd.h>

#define DISGUISE 0xa5a5a5a5a5a5a5a5u

static volatile uintptr_t registers[HELD_REGISTERS], disguised[HELD_REGISTERS];
static atomic_int holder_id;
static int unchanging;
static const struct timespec ages = {100000, 0};
static const struct held_call inline_sleep = {NULL, {(long)&ages}, SYS_nanosleep};

static NOINLINE void allocate_victims(volatile uintptr_t *place)
{
    for (size_t i = 0; i < HELD_REGISTERS; i++) {
        place[i] = (uintptr_t)malloc(i % 4 ? 3000 : 70000);
        disguised[i] = place[i] ^ DISGUISE;
    }
}

static NOINLINE void free_victims(void)
{
    for (size_t i = 0; i < HELD_REGISTERS; i++)
        free((void *)(disguised[i] ^ DISGUISE));
}

static NOINLINE void check_victims(const char *where)
{
    for (size_t i = 0; i < HELD_REGISTERS; i++)
        check(markus_block_state((void *)(disguised[i] ^ DISGUISE)) == MARKUS_QUARANTINED,
              "a freed block was reused while pointer %zu to it was in %s", i, where);
}

static NOINLINE void scrub_stack(void)
{
    char below[16 * KIB];
    explicit_bzero(below, sizeof below);
}

static void expect_held_for(unsigned audits, const char *where)
{
    while (audits--) {
        scrub_stack();
        churn_through_audits(1);
        check_victims(where);
    }
}

/* First while the thread is left alone, and then when it has been asked for its registers. */
static void expect_held(const char *where)
{
    await_sleep(&holder_id);
    must(!registers[0]);
    free_victims();
    expect_held_for(4, where);
    scrub_stack();
    must(markus_audit() == 0);
    check_victims(where);
    expect_held_for(2, where);
}

static void *hold(void *call)
{
    holder_id = gettid();
    long result = call_holding(registers, call);
    fail("a wait ended with %ld", result);
}

static void *sleep_for_good(void *unused)
{
    for (;;)
        pause();
    return unused;
}

static void hold_in_each_kind_of_wait(void)
{
    static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
    static pthread_mutex_t spare = PTHREAD_MUTEX_INITIALIZER, taken = PTHREAD_MUTEX_INITIALIZER;
    static struct epoll_event event;
    static sigset_t no_signals;
    static sem_t empty;
    int ends[2], events = epoll_create1(0);
    must(pipe(ends) == 0 && sem_init(&empty, 0, 0) == 0 && pthread_mutex_lock(&taken) == 0);
    const struct {
        const char *name;
        struct held_call call;
    } kinds[] = {
        {"nanosleep", {nanosleep, {(long)&ages}, 0}},
        {"poll", {poll, {0, 0, -1}, 0}},
        {"epoll_wait", {epoll_wait, {events, (long)&event, 1, -1}, 0}},
        {"read", {read, {ends[0], (long)&event, 1}, 0}},
        {"sem_wait", {sem_wait, {(long)&empty}, 0}},
        {"pthread_cond_wait", {pthread_cond_wait, {(long)&never, (long)&spare}, 0}},
        {"sigwaitinfo", {sigwaitinfo, {(long)&no_signals}, 0}},
        {"syscall", {syscall, {SYS_futex, (long)&unchanging, FUTEX_WAIT_PRIVATE}, 0}},
        {"pthread_join", {pthread_join, {(long)start(sleep_for_good, NULL)}, 0}},
        {"pthread_mutex_lock", {pthread_mutex_lock, {(long)&taken}, 0}},
        {"an inline futex", {NULL, {(long)&unchanging, FUTEX_WAIT_PRIVATE}, SYS_futex}},
        {"an inline read", {NULL, {ends[0], (long)&event, 1}, SYS_read}},
    };
    for (size_t i = 0; i < COUNT(kinds); i++) {
        allocate_victims(registers);
        holder_id = 0;
        start(hold, (void *)&kinds[i].call);
        expect_held(kinds[i].name);
    }
}

CASE_WITH(in_each_kind_of_wait, "ratio=1000,floor=256K")
{
    hold_in_each_kind_of_wait();
}

CASE_WITH(in_each_kind_of_wait_under_a_filter, "ratio=1000,floor=256K")
{
    install_lenient_filter();
    hold_in_each_kind_of_wait();
}

CASE_WITH(in_an_inline_sleep, "ratio=1000,floor=256K")
{
    allocate_victims(registers);
    start(hold, (void *)&inline_sleep);
    expect_held("an inline nanosleep");
}

#ifdef __x86_64__
/* The first victims go beyond what SSE reaches, and the rest where they always do. */
static void *hold_in_wide_registers(void *call)
{
    __asm__ volatile("vinsertf128 $1, (%0), %%ymm9, %%ymm9; movq $0, (%0); movq $0, 8(%0)"
                     :
                     : "r"(registers)
                     : "memory");
    if (__builtin_cpu_supports("avx512f"))
        __asm__ volatile(
            "vmovdqu64 16(%0), %%zmm31; .irp n, 2,3,4,5,6,7,8,9; movq $0, 8 * \\n(%0); .endr"
            :
            : "r"(registers)
            : "memory");
    return hold(call);
}
#endif

CASE_WITH(in_wide_registers, "ratio=1000,floor=256K")
{
#ifdef __x86_64__
    need(__builtin_cpu_supports("avx"));
    allocate_victims(registers);
    start(hold_in_wide_registers, &(struct held_call){nanosleep, {(long)&ages}, 0});
    expect_held("a wide vector register");
#else
    skip("a system call clears the wide part of this processor's registers");
#endif
}

/* One is the elder of the other, and the younger's blocks come free without the elder's. */
CASE_WITH(by_two_that_went_to_sleep_in_turn, "ratio=1000,floor=256K")
{
    allocate_victims(registers);
    start(hold, (void *)&inline_sleep);
    await_sleep(&holder_id);
    free_victims();
    expect_held_for(2, "the first sleeper");
    int ends[2];
    must(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    must(!setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){100000, 0},
                     sizeof(struct timeval)));
    FILE *stream = fdopen(ends[0], "r");
    pthread_t second = start((void *(*)(void *))(void *)fgetc, stream);
    nap(20);
    expect_held_for(2, "the first sleeper, beside the second");
    must(write(ends[1], "x", 1) == 1);
    join(second);
    expect_held_for(3, "the first sleeper, after the second");
}

static atomic_int waiter_id;
static sigjmp_buf way_out;

static void hold_in_handler(int number)
{
    (void)number;
    hold((void *)&(struct held_call){NULL, {(long)&unchanging, FUTEX_WAIT_PRIVATE}, SYS_futex});
}

static void jump_out(int number)
{
    siglongjmp(way_out, number);
}

static void hold_in_cleanup(void *unused)
{
    (void)unused;
    hold_in_handler(0);
}

static void *wait_behind_gate(void *unused)
{
    waiter_id = gettid();
    if (sigsetjmp(way_out, 1))
        hold_in_handler(0);
    pthread_cleanup_push(hold_in_cleanup, NULL);
    pause();
    pthread_cleanup_pop(false);
    return unused;
}

/* The registers that the gate has kept are from before the victims existed. */
static void leave_wait_by(int number, const char *where)
{
    pthread_t waiter = start(wait_behind_gate, NULL);
    await_sleep(&waiter_id);
    allocate_victims(registers);
    must((number ? pthread_kill(waiter, number) : pthread_cancel(waiter)) == 0);
    expect_held(where);
}

CASE_WITH(in_a_handler, "ratio=1000,floor=256K")
{
    signal(SIGUSR1, hold_in_handler);
    leave_wait_by(SIGUSR1, "a handler");
}

CASE_WITH(in_a_handler_that_was_set_inline, "ratio=1000,floor=256K")
{
    handle_inline(SIGUSR1, hold_in_handler, 0);
    leave_wait_by(SIGUSR1, "a handler that was set inline");
}

CASE_WITH(in_a_handler_that_is_gone, "ratio=1000,floor=256K")
{
    handle_inline(SIGUSR1, hold_in_handler, SA_RESETHAND);
    leave_wait_by(SIGUSR1, "a handler that was set inline, for one signal");
}

CASE_WITH(after_a_jump, "ratio=1000,floor=256K")
{
    must(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = jump_out}, NULL) == 0);
    leave_wait_by(SIGUSR1, "a thread that has jumped out of its wait");
}

CASE_WITH(after_a_cancellation, "ratio=1000,floor=256K")
{
    leave_wait_by(0, "the clean-up of a cancelled thread");
}

enum { DISTANCE = 16 * MIB, ROUNDS = 30 };
static volatile uintptr_t *low, *high;
static atomic_bool done;
static int timer, round_number;

static void sleep_until_timer(void)
{
    struct pollfd watched = {timer, POLLIN, 0};
    struct timespec patience = ages;
    holder_id = gettid();
    must(INLINE(ppoll, &watched, 1, &patience) == 1);
}

static void start_sleeper(void *(*body)(void *))
{
    timer = timerfd_create(CLOCK_MONOTONIC, 0);
    start(body, NULL);
    await_sleep(&holder_id);
    churn_through_audits(2);
}

static void wake_sleeper_soon(void)
{
    struct itimerspec soon = {.it_value.tv_nsec = 1 + round_number % 10 * 150000};
    must(timerfd_settime(timer, 0, &soon, NULL) == 0);
}

/* Each in a new process, since threads that have kept waking are signalled. The case's argument is
 * how many times to try. */
static void try_again_and_again(void (*attempt)(void))
{
    low = memset(map_anonymous(DISTANCE + PAGE, MAP_PRIVATE), 1, DISTANCE);
    high = low + DISTANCE / sizeof *low;
    for (; round_number < (case_argument ? atoi(case_argument) : ROUNDS); round_number++)
        reap(fork_to(attempt), "an attempt");
}

/* A scan goes upwards, so it can miss what moves down while it is in between. */
static void *move_when_woken(void *unused)
{
    sleep_until_timer();
    for (size_t i = 0; i < HELD_REGISTERS; i++) {
        low[i] = high[i];
        high[i] = 0;
    }
    done = true;
    INLINE(nanosleep, &ages);
    return unused;
}

static void move_during_a_scan(void)
{
    start_sleeper(move_when_woken);
    allocate_victims(high);
    free_victims();
    scrub_stack();
    wake_sleeper_soon();
    await(done, expect_held_for(1, "memory that a thread woke to change"));
}

CASE_WITH(by_a_thread_that_wakes_during_the_scan, "ratio=1000,floor=256K")
{
    try_again_and_again(move_during_a_scan);
}

static char *forbidden;

static void allow(int number)
{
    (void)number;
    INLINE(mprotect, forbidden, 1, PROT_READ | PROT_WRITE);
}

/* As a goroutine does, it counts on signals going to the alternate stack. */
static void *fault_when_woken(void *unused)
{
    enum { NEAR_BYTES = 512, WATCHED_BYTES = 4096 };
    static char alternate[64 * KIB];
    INLINE(sigaltstack, (&(stack_t){.ss_sp = alternate, .ss_size = sizeof alternate}), NULL);
    sleep_until_timer();
    volatile char *below = (char *)__builtin_frame_address(0) - NEAR_BYTES - WATCHED_BYTES;
    for (size_t i = 0; i < WATCHED_BYTES; i++)
        below[i] = 1;
    *(volatile char *)forbidden = 1;
    for (size_t i = 0; i < WATCHED_BYTES; i++)
        check(below[i] == 1, "a signal's frame was put on the thread's own stack");
    done = true;
    return unused;
}

static void fault_during_a_scan(void)
{
    forbidden = mmap(NULL, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    must(!sigaction(SIGSEGV, &(struct sigaction){.sa_handler = allow, .sa_flags = SA_ONSTACK},
                    NULL));
    start_sleeper(fault_when_woken);
    wake_sleeper_soon();
    await(done, churn_through_audits(1));
}

CASE_WITH(thread_that_wakes_and_faults_keeps_its_stack, "ratio=1000,floor=256K")
{
    try_again_and_again(fault_during_a_scan);
}
