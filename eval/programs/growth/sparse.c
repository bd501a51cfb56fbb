/* sparse [BUFFERS]: keeps replacing buffers of 40 KB, of which it uses the first page. */
#include "../bench.h"

enum { BUFFER_BYTES = 40000, REPLACEMENTS_EACH = 4 };

int main(int argc, char **argv)
{
    size_t count = argument(argc, argv, 1, 4000);
    uint64_t **buffers = allocate_zeroed(count, sizeof *buffers), random = 1, sum = 0;
    for (size_t step = 0; step < count + count * REPLACEMENTS_EACH; step++) {
        size_t i = step < count ? step : random_below(&random, count);
        sum += retire_block(buffers[i]);
        buffers[i] = memset(allocate(BUFFER_BYTES), (int)step, PAGE_BYTES / 2);
    }
    for (size_t i = 0; i < count; i++)
        sum += retire_block(buffers[i]);
    free(buffers);
    report_checksum(sum);
    return 0;
}
