/* trim [MIB]: beside a linked heap, serves ten requests for each MiB of it, and calls malloc_trim
 * after each. */
#include "linked.h"

#include <malloc.h>

enum { REQUESTS_PER_MIB = 10, BLOCKS_PER_REQUEST = 100 };

int main(int argc, char **argv)
{
    size_t mib = argument(argc, argv, 1, 40);
    struct node *heap = link_heap(mib * MIB);
    uint64_t *blocks[BLOCKS_PER_REQUEST], random = 1, sum = heap->next->stamp;
    for (size_t request = 0; request < mib * REQUESTS_PER_MIB; request++) {
        for (size_t i = 0; i < BLOCKS_PER_REQUEST; i++)
            blocks[i] = stamped_block(random_size(&random, 16, 6), request);
        for (size_t i = 0; i < BLOCKS_PER_REQUEST; i++)
            sum += retire_block(blocks[i]);
        malloc_trim(0);
    }
    report_checksum(sum + heap->stamp);
    return 0;
}
