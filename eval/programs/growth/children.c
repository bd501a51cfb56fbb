/* children [MIB]: builds a linked heap, and forks ten workers in turn. Each gets through an eighth
 * as many bytes in small blocks, and keeps the last few thousand. */
#include "linked.h"

#include <sys/wait.h>
#include <unistd.h>

enum { CHILDREN = 10, KEPT = 4096, MEAN_BYTES = 520 };

static uint64_t work(size_t bytes)
{
    static uint64_t *kept[KEPT];
    uint64_t random = 1, sum = 0;
    for (size_t step = 0; step < bytes / MEAN_BYTES; step++) {
        size_t i = random_below(&random, KEPT);
        sum += retire_block(kept[i]);
        kept[i] = stamped_block(8 + random_below(&random, KIB), step);
    }
    return sum;
}

int main(int argc, char **argv)
{
    size_t bytes = argument(argc, argv, 1, 200) * MIB;
    struct node *heap = link_heap(bytes);
    for (int i = 0; i < CHILDREN; i++) {
        int status;
        pid_t child = fork();
        if (!child) {
            report_checksum(work(bytes / 8) + heap->next->stamp);
            exit(0);
        }
        if (child < 0 || waitpid(child, &status, 0) != child || status)
            fail("a worker did not finish");
    }
    return 0;
}
