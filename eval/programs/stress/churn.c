/* churn [STEPS [THREADS [FEWER]]]: each thread replaces small blocks at random in a set of its
 * own. */
#include "team.h"

enum { SLOTS = 4096, LEAST_BYTES = 8, SPREAD_BYTES = 248 };

static uint64_t churn(size_t steps, uint64_t random)
{
    uint64_t *slots[SLOTS] = {0};
    uint64_t sum = 0;
    for (size_t step = 0; step < steps; step++) {
        size_t i = random_below(&random, SLOTS);
        sum += retire_block(slots[i]);
        slots[i] = stamped_block(LEAST_BYTES + random_below(&random, SPREAD_BYTES), step);
    }
    for (size_t i = 0; i < SLOTS; i++)
        sum += retire_block(slots[i]);
    return sum;
}

int main(int argc, char **argv)
{
    return team_main(argc, argv, churn);
}
