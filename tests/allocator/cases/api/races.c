/* Races that show only in one mode, or with audits at chosen moments. */
#include "victims.h"
#include <markus.h>
#include <sys/time.h>

static struct markus_stats stats_now(void)
{
    struct markus_stats stats;
    must(markus_get_stats(&stats, sizeof stats) == sizeof stats);
    return stats;
}

static void *audit_forever(void *unused)
{
    for (;; usleep(50))
        markus_audit();
    return unused;
}

static NOINLINE void leave_dangling(word *place)
{
    *place = (uintptr_t)malloc(5000);
    free((void *)*place);
}

#ifdef __x86_64__
static pid_t fork_inline(void)
{
    long result = SYS_fork;
    __asm__ volatile("syscall" : "+a"(result) : : "rcx", "r11", "memory");
    return (pid_t)result;
}
#else
static pid_t fork_inline(void)
{
    skip("no inline system call is written for this processor");
}
#endif

/* The copy inherits the candidates of an audit that nobody will finish. */
CASE_WITH(copy_during_an_audit, "audit=concurrent,young=0")
{
    static word globals[VICTIMS];
    keep_alive(128 * MIB);
    plant(globals);
    free_victims();
    must(markus_audit() == 0);
    start(audit_forever, NULL);
    for (int round = 0; round < 10; round++) {
        nap(7);
        pid_t child = fork_inline();
        if (child == 0) {
            alarm(2); /* the thread that has gone may have held a lock */
            markus_audit();
            for (size_t i = 0; i < VICTIMS; i++)
                check(markus_block_state((void *)globals[i]) == MARKUS_QUARANTINED,
                      "a block was released while a pointer to it existed");
            _exit(0);
        }
        int status = wait_status(child);
        check(status == 0 || status == SIGALRM, "the child ended with wait status %#x", status);
    }
}

/* A stop may find a thread inside the wrapper, with the page not yet accessible. */
CASE_WITH(mprotect_without_proc, "audit=inline")
{
    word *place = (word *)((char *)map_anonymous(3 * PAGE, MAP_PRIVATE) + PAGE);
    must(munmap((char *)place - PAGE, PAGE) == 0 && munmap((char *)place + PAGE, PAGE) == 0);
    *place = 0;
    must(setrlimit(RLIMIT_NOFILE, &(struct rlimit){3, 3}) == 0);
    start(audit_forever, NULL);
    for (int round = 0; round < 400; round++) {
        for (uint64_t pauses = stats_now().pauses; stats_now().pauses == pauses;) {
            must(mprotect((void *)place, PAGE, PROT_NONE) == 0);
            must(mprotect((void *)place, PAGE, PROT_READ | PROT_WRITE) == 0);
        }
        leave_dangling(place);
        scrub_stack();
        must(markus_audit() == 0);
        check(markus_block_state((void *)*place) == MARKUS_QUARANTINED,
              "a block was released in round %d, while a pointer to it existed", round);
    }
}

static volatile sig_atomic_t forked = -1;

static void fork_in_handler(int number)
{
    (void)number;
    forked = fork();
}

static void expect_memory_back(void)
{
    size_t before = peak_rss();
    for (int i = 0; i < 6000; i++)
        free(filled(20000, 1));
    check(peak_rss() - before < 60 * MIB, "the child gets no memory back");
}

/* An audit holds signals back, so the handler tends to run just as one ends, under its lock. */
CASE_WITH(fork_in_signal_handler, "audit=inline,purge=0,ratio=64,floor=256K")
{
    signal(SIGALRM, fork_in_handler);
    for (int i = 0; i < 10; i++, forked = -1) {
        must(setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, 3000}}, NULL) == 0);
        while (forked < 0)
            churn(64 * KIB);
        if (forked == 0) {
            expect_memory_back();
            _exit(0);
        }
        reap(forked, "the child");
    }
}
