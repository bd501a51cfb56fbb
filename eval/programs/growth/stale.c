/* stale [BLOCKS]: a table goes on pointing to large blocks after each is freed, while the program
 * works with small ones. */
#include "../bench.h"

enum { KEPT = 1024, STEPS_PER_BLOCK = 40 };

int main(int argc, char **argv)
{
    static uint64_t *kept[KEPT];
    size_t blocks = argument(argc, argv, 1, 10000);
    uint64_t **table = allocate(blocks * sizeof *table), random = 1, sum = 0;
    for (size_t block = 0; block < blocks; block++) {
        table[block] = stamped_block(random_size(&random, 128 * KIB, 4), block);
        sum += retire_block(table[block]);
        for (size_t step = 0; step < STEPS_PER_BLOCK; step++) {
            size_t i = random_below(&random, KEPT);
            sum += retire_block(kept[i]);
            kept[i] = stamped_block(random_size(&random, 16, 5), step);
        }
    }
    free(checked(table));
    report_checksum(sum);
    return 0;
}
