/* waiters [STEPS [THREADS [FEW]]]: one thread churns in a heap of 10 MiB while others wait, half of
 * them on a condition and half in epoll_wait. With FEW, it first churns beside that many, for
 * comparison. */
#include "../bench.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

enum { SLOTS = 65536, SETTLING_US = 50000 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t finish = PTHREAD_COND_INITIALIZER;
static bool finished;
static int bell;
static atomic_long wakeups;

static long count_sleeps(void)
{
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw;
}

static void *wait_on_condition(void *unused)
{
    pthread_mutex_lock(&lock);
    while (!finished)
        pthread_cond_wait(&finish, &lock);
    pthread_mutex_unlock(&lock);
    return unused;
}

/* These count for both halves, since the others also sleep on their mutex. */
static void *wait_for_event(void *events)
{
    struct epoll_event event;
    long before = count_sleeps();
    if (epoll_wait((int)(long)events, &event, 1, -1) != 1)
        fail("epoll_wait was interrupted");
    wakeups += 2 * (count_sleeps() - before - 1);
    return NULL;
}

static double cpu_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

/* Returns the processor time that it took. */
static double churn_beside(size_t count, size_t steps)
{
    static pthread_t threads[THREADS_MAX];
    static uint64_t *slots[SLOTS];
    long events = epoll_create1(0);
    bell = eventfd(0, 0);
    if (count > THREADS_MAX ||
        epoll_ctl((int)events, EPOLL_CTL_ADD, bell, &(struct epoll_event){.events = EPOLLIN}))
        fail("cannot set up so many threads");
    finished = false;
    for (size_t i = 0; i < count; i++)
        threads[i] = start_thread(i % 2 ? wait_for_event : wait_on_condition, (void *)events);
    usleep(SETTLING_US);

    uint64_t random = 1, sum = 0;
    double began = cpu_ms();
    for (size_t step = 0; step < steps; step++) {
        size_t i = random_below(&random, SLOTS);
        sum += retire_block(slots[i]);
        slots[i] = stamped_block(random_size(&random, 16, 5), step);
    }
    double took = cpu_ms() - began;

    pthread_mutex_lock(&lock);
    finished = true;
    pthread_cond_broadcast(&finish);
    pthread_mutex_unlock(&lock);
    eventfd_write(bell, 1);
    for (size_t i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    report_checksum(sum);
    return took;
}

int main(int argc, char **argv)
{
    size_t steps = argument(argc, argv, 1, 5000000), count = argument(argc, argv, 2, 200);
    double few_ms = argc > 3 ? churn_beside(argument(argc, argv, 3, 0), steps) : 0;
    wakeups = 0;
    double many_ms = churn_beside(count, steps);
    report_metric("wakeups", (double)wakeups);
    if (few_ms > 0)
        report_metric("crowd_cost", many_ms / few_ms);
    return 0;
}
