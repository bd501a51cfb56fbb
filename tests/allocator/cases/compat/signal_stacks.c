/* Audits live with the program's own signal handling: small alternate stacks, handlers that jump
 * away, faults that it catches, and timers that fire at any moment. */
#include "bystander.h"
#include "victims.h"
#include <setjmp.h>
#include <sys/time.h>

static atomic_int calls;
static sigjmp_buf recovery;

/* The stack has an inaccessible page below it, so that overflowing it is fatal. */
static void use_alternate_stack(size_t size)
{
    char *start = map_anonymous(PAGE + size, MAP_PRIVATE);
    must(mprotect(start, PAGE, PROT_NONE) == 0);
    must(sigaltstack(&(stack_t){.ss_sp = start + PAGE, .ss_size = size}, NULL) == 0);
}

static void handle(int number, void (*handler)(int))
{
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_ONSTACK | SA_RESTART};
    must(sigaction(number, &action, NULL) == 0);
}

static void linger(int number)
{
    (void)number;
    nap(2);
    calls++;
}

CASE(stopped_on_small_alternate_stack)
{
    use_alternate_stack(sysconf(_SC_SIGSTKSZ));
    handle(SIGUSR1, linger);
    start_churning();
    for (int i = 0; i < 100; i++)
        raise(SIGUSR1);
    stop_churning();
    must(calls == 100);
    churn_bounded();
}

static void churn_in_handler(int number)
{
    (void)number;
    churn_bounded();
    calls++;
}

CASE(audits_on_small_alternate_stack)
{
    use_alternate_stack(sysconf(_SC_SIGSTKSZ) + 8 * KIB);
    handle(SIGUSR1, churn_in_handler);
    must(raise(SIGUSR1) == 0 && calls == 1);
}

static void recover(int number)
{
    (void)number;
    calls++;
    siglongjmp(recovery, 1);
}

/* As in a virtual machine that checks for null by faulting. */
CASE(program_catches_faults)
{
    volatile char *forbidden = map_anonymous(PAGE, MAP_PRIVATE);
    must(mprotect((void *)forbidden, PAGE, PROT_NONE) == 0);
    use_alternate_stack(64 * KIB);
    handle(SIGSEGV, recover);
    start_churning();
    sigsetjmp(recovery, 1);
    if (calls < 20000)
        *forbidden = 1;
    stop_churning();
    expect_full_service();
    check(calls == 20000, "the handler saw a fault that was not the program's");
}

static word from[VICTIMS], to[VICTIMS];

static void swap_places(int number)
{
    (void)number;
    for (size_t i = 0; i < VICTIMS; i++) {
        uintptr_t kept = to[i];
        to[i] = from[i];
        from[i] = kept;
    }
    calls++;
}

/* The handler interrupts malloc, free and audits, and moves the only pointers. */
CASE(timer_fires_during_audits)
{
    plant(from);
    handle(SIGALRM, swap_places);
    must(setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL) == 0);
    free_and_expect_no_reuse();
    churn_bounded();
    must(calls > 0);
}

CASE(mask_and_dispositions_are_kept)
{
    sigset_t wanted, found;
    struct sigaction action;
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGUSR2);
    must(pthread_sigmask(SIG_SETMASK, &wanted, NULL) == 0);
    signal(SIGSEGV, SIG_DFL);
    signal(SIGBUS, SIG_DFL);
    start_churning();
    churn_bounded();
    stop_churning();

    must(pthread_sigmask(SIG_SETMASK, NULL, &found) == 0);
    for (int number = 1; number <= SIGRTMAX; number++) {
        check(sigismember(&found, number) == sigismember(&wanted, number),
              "the mask changed for signal %d", number);
        if (sigaction(number, NULL, &action) == 0) {
            check(action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN,
                  "signal %d has a handler that the program did not set", number);
        }
    }
}

/* Job control stops every thread at once, wherever it is. */
CASE(stopped_and_continued)
{
    pid_t child = fork();
    if (child == 0) {
        start_churning();
        expect_full_service();
        _exit(0);
    }
    for (int i = 0; i < 20; i++) {
        nap(3);
        kill(child, SIGSTOP);
        nap(10);
        kill(child, SIGCONT);
    }
    reap(child, "the child");
}
