/* libraries STEPS LIBRARY: churns in a tiny heap, after loading a library and all that it needs. */
#include "../bench.h"

#include <dlfcn.h>

enum { SLOTS = 1024 };

int main(int argc, char **argv)
{
    static uint64_t *slots[SLOTS];
    size_t steps = argument(argc, argv, 1, 0);
    if (argc != 3 || !dlopen(argv[2], RTLD_NOW))
        fail("the library cannot be loaded");
    uint64_t random = 1, sum = 0;
    for (size_t step = 0; step < steps; step++) {
        size_t i = random_below(&random, SLOTS);
        sum += retire_block(slots[i]);
        slots[i] = stamped_block(random_size(&random, 16, 5), step);
    }
    report_checksum(sum);
    return 0;
}
