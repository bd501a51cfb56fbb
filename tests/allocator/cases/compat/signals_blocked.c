/* Memory is reclaimed while every thread blocks every signal, a mask inherited
 * over exec. sigwait() on the full set sees only what the program sent. */
#include "case.h"

static atomic_int done;
static sigset_t all;

static void *wait_for_signal(void *unused)
{
    int number;
    must((errno = sigwait(&all, &number)) == 0);
    check(number == SIGTERM && done, "sigwait() received stray signal %d", number);
    return unused;
}

static void *spin(void *unused)
{
    must(pthread_sigmask(SIG_SETMASK, &all, NULL) == 0);
    while (!done)
        continue;
    return unused;
}

int main(int argc, char **argv)
{
    sigfillset(&all);
    if (argc == 1 || strcmp(argv[1], "blocked") != 0) {
        /* The raw call stands for a parent process that runs another allocator. */
        must(syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all, NULL, _NSIG / 8) == 0);
        exec_self("blocked", NULL);
    }
    churn(100 * MIB);
    must(sigprocmask(SIG_SETMASK, &all, NULL) == 0);
    pthread_t waiter = start(wait_for_signal, NULL), spinner = start(spin, NULL);
    churn_bounded();

    done = 1;
    must(kill(getpid(), SIGTERM) == 0); /* Fatal if any thread leaves it unblocked. */
    join(waiter);
    join(spinner);
}
