/* replace [STEPS [THREADS]]: each thread replaces random blocks of 8 to 1,000 bytes among its
 * 5,000, in the manner of Larson and Krishnan's benchmark. */
#include "../bench.h"

enum { SLOTS = 5000, LEAST_BYTES = 8, MOST_BYTES = 1000 };

struct worker {
    pthread_t thread;
    size_t steps;
    uint64_t seed, sum;
};

static void *replace(void *context)
{
    struct worker *worker = context;
    uint64_t *slots[SLOTS] = {0}, random = worker->seed, sum = 0;
    for (size_t step = 0; step < worker->steps; step++) {
        size_t i = random_below(&random, SLOTS);
        sum += retire_block(slots[i]);
        slots[i] =
            stamped_block(LEAST_BYTES + random_below(&random, MOST_BYTES - LEAST_BYTES), step);
    }
    for (size_t i = 0; i < SLOTS; i++)
        sum += retire_block(slots[i]);
    worker->sum = sum;
    return NULL;
}

int main(int argc, char **argv)
{
    size_t steps = argument(argc, argv, 1, 5000000), threads = argument(argc, argv, 2, 2);
    struct worker *workers = allocate_zeroed(threads, sizeof *workers);
    uint64_t sum = 0;
    for (size_t i = 0; i < threads; i++) {
        workers[i] = (struct worker){.steps = steps, .seed = i + 1};
        workers[i].thread = start_thread(replace, &workers[i]);
    }
    for (size_t i = 0; i < threads; i++) {
        pthread_join(workers[i].thread, NULL);
        sum += workers[i].sum;
    }
    free(workers);
    report_checksum(sum);
    return 0;
}
