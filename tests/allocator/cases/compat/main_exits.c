/* After the main thread calls pthread_exit(), memory is still reclaimed, and the
 * process runs its exit handlers and ends when its last own thread does. */
#include "case.h"

static pthread_t main_thread;
static atomic_int *stage;

static void *outlive_main(void *unused)
{
    join(main_thread);
    churn_bounded();
    *stage = 1;
    return unused;
}

static void on_leaving(void)
{
    churn(MIB);
    *stage = 2;
}

int main(void)
{
    stage = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    must(stage != MAP_FAILED);
    pid_t child = fork();
    must(child >= 0);
    if (child == 0) {
        churn(100 * MIB);
        must(atexit(on_leaving) == 0);
        main_thread = pthread_self();
        start(outlive_main, NULL);
        pthread_exit(NULL);
    }

    double deadline = seconds(CLOCK_MONOTONIC) + PATIENCE_S;
    siginfo_t info = {0};
    while (waitid(P_PID, child, &info, WEXITED | WNOHANG | WNOWAIT) == 0 && !info.si_pid) {
        if (seconds(CLOCK_MONOTONIC) > deadline) {
            kill(child, SIGKILL);
            fail(*stage ? "the process outlived its last thread" : "the last thread is stuck");
        }
        nap(5);
    }
    reap(child, "the process");
    check(*stage == 2, "the exit handlers did not run");
}
