/* Threads that glibc starts for itself, which block signals and bypass an
 * interposed pthread_create(), keep working and do not stop reclamation. */
#include "case.h"
#include <aio.h>

static atomic_int ticks;

static void tick(union sigval value)
{
    check(holds(value.sival_ptr, 100, 9), "the timer's argument block changed");
    churn(64 * KIB);
    ticks++;
}

int main(void)
{
    struct sigevent event = {
        .sigev_notify = SIGEV_THREAD,
        .sigev_notify_function = tick,
        .sigev_value.sival_ptr = filled(100, 9),
    };
    struct itimerspec period = {{0, 5000000}, {0, 5000000}};
    timer_t timer;
    must(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    must(timer_settime(timer, 0, &period, NULL) == 0);

    /* The aio worker sits in read() for the whole of the churn. */
    int ends[2];
    must(pipe(ends) == 0);
    char *buffer = filled(6, 0);
    struct aiocb request = {
        .aio_fildes = ends[0],
        .aio_buf = buffer,
        .aio_nbytes = 6,
        .aio_sigevent.sigev_notify = SIGEV_NONE,
    };
    must(aio_read(&request) == 0);
    churn_bounded();

    must(write(ends[1], "hello", 6) == 6);
    int target = ticks + 3;
    for (int ms = 0; ticks < target || aio_error(&request) == EINPROGRESS; ms++) {
        check(ms < PATIENCE_S * 1000, "the %s stalled", ticks < target ? "timer" : "aio request");
        nap(1);
    }
    check(aio_return(&request) == 6 && !strcmp(buffer, "hello"), "aio_read() lost its data");
    must(timer_delete(timer) == 0);
    free(buffer);
}
