/* A timer's handler leaves by siglongjmp while the thread is in a call that we wrap. Audits go on
 * afterwards, on this thread and on others. */
#include "table.h"
#include <setjmp.h>
#include <sys/prctl.h>
#include <sys/time.h>

static sigjmp_buf back;
static char *page;

static void on_alarm(int number)
{
    siglongjmp(back, number);
}

static void *churn_beside(void *unused)
{
    churn(64 * MIB);
    return unused;
}

static void jump_out_of(void (*call)(void))
{
    static volatile int jumps;
    page = map_anonymous(PAGE, MAP_PRIVATE);
    signal(SIGALRM, on_alarm);
    sigsetjmp(back, 1);
    if (jumps++ < 500) {
        setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 50 + jumps % 50}, NULL);
        for (;;)
            call();
    }
    join(start(churn_beside, NULL));
    churn_bounded();
}

static void change_mappings(void)
{
    mprotect(page, PAGE, PROT_READ | PROT_WRITE);
    must(mremap(page, PAGE, PAGE, 0) == page);
    must(mmap(page, PAGE, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == page);
}

static void fail_to_exec(void)
{
    execve("/nonexistent", (char *[]){"x", NULL}, environ);
}

static void change_rights(void)
{
    prctl(PR_SET_KEEPCAPS, 0);
    unshare(0);
}

CASE(out_of_mapping_calls)
{
    jump_out_of(change_mappings);
}

CASE(out_of_exec)
{
    jump_out_of(fail_to_exec);
}

CASE(out_of_prctl)
{
    jump_out_of(change_rights);
}
