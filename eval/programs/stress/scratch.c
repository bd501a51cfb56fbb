/* scratch [STEPS [THREADS [FEWER]]]: in each step a thread fills a few blocks of 32 bytes to
 * 4 KiB, and frees them all, as one that serves a request would. */
#include "team.h"

enum { BLOCKS = 8, LEAST_BYTES = 32, DOUBLINGS = 7 };

static uint64_t scratch(size_t steps, uint64_t random)
{
    uint64_t sum = 0;
    for (size_t step = 0; step < steps; step++) {
        uint64_t *blocks[BLOCKS];
        for (size_t i = 0; i < BLOCKS; i++) {
            size_t bytes = random_size(&random, LEAST_BYTES, DOUBLINGS);
            blocks[i] = stamped_block(bytes, step + i);
            checked(memset(blocks[i] + 1, 'x', bytes - sizeof(uint64_t)));
        }
        for (size_t i = 0; i < BLOCKS; i++)
            sum += retire_block(blocks[i]);
    }
    return sum;
}

int main(int argc, char **argv)
{
    return team_main(argc, argv, scratch);
}
