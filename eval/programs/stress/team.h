/* The main function of a program whose threads each do the same work, and share nothing.
 * Its arguments are [STEPS [THREADS [FEWER]]]. FEWER threads run first, for comparison. */
#ifndef TEAM_H
#define TEAM_H

#include "../bench.h"

/* Returns a checksum. */
typedef uint64_t team_work(size_t steps, uint64_t seed);

struct worker {
    pthread_t thread;
    pthread_barrier_t *start;
    team_work *work;
    size_t steps;
    uint64_t seed, sum;
};

static void *run_worker(void *context)
{
    struct worker *worker = context;
    /* Otherwise the first of many threads could finish before the last has begun. */
    pthread_barrier_wait(worker->start);
    worker->sum = worker->work(worker->steps, worker->seed);
    return NULL;
}

static double steps_per_us(team_work *work, size_t steps, size_t threads)
{
    static struct worker workers[THREADS_MAX];
    static pthread_barrier_t start;
    if (threads > THREADS_MAX || pthread_barrier_init(&start, NULL, (unsigned)threads))
        fail("too many threads");
    for (size_t i = 0; i < threads; i++)
        workers[i] = (struct worker){.start = &start, .work = work, .steps = steps, .seed = i + 1};

    double start_ms = now_ms();
    for (size_t i = 1; i < threads; i++)
        workers[i].thread = start_thread(run_worker, &workers[i]);
    run_worker(&workers[0]);
    uint64_t sum = workers[0].sum;
    for (size_t i = 1; i < threads; i++) {
        pthread_join(workers[i].thread, NULL);
        sum += workers[i].sum;
    }
    double elapsed_ms = now_ms() - start_ms;
    pthread_barrier_destroy(&start);
    report_checksum(sum);
    return (double)(steps * threads) / elapsed_ms / 1e3;
}

static int team_main(int argc, char **argv, team_work *work)
{
    size_t steps = argument(argc, argv, 1, 20000000), threads = argument(argc, argv, 2, 1);
    size_t fewer = argument(argc, argv, 3, 0);
    double before = fewer ? steps_per_us(work, steps, fewer) : 0;
    double rate = steps_per_us(work, steps, threads);
    report_metric("steps_per_us", fewer ? before : rate);
    if (fewer)
        report_metric("speedup", rate / before);
    return 0;
}

#endif
