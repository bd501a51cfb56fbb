/* Freeing every other one of 100,000 large blocks does not use up the kernel's
 * 65,530 mappings: the program can still allocate, map and start threads. */
#include "states.h"

#pragma weak markus_audit

enum { BLOCKS = 100000, SIZE = 260 * 1024, TOUCHED = 64 };

static char *blocks[BLOCKS];

static void *allocate(void *unused)
{
    churn(300 * MIB);
    churn_through_audit_under_test();
    return unused;
}

int main(void)
{
    for (int i = 0; i < BLOCKS; i++) {
        blocks[i] = malloc(SIZE);
        check(blocks[i], "malloc() failed with %d blocks live", i);
        if (i % TOUCHED == 0)
            blocks[i][0] = 'b';
    }
    /* The stale pointers stay in the array; they are never used again. */
    for (int i = 1; i < BLOCKS; i += 2)
        free(blocks[i]);
    must(!markus_audit || markus_audit() == 0);

    /* Neighbours differ in protection, so that the kernel cannot merge them. */
    for (int i = 0; i < 2000; i++) {
        void *own =
            mmap(NULL, PAGE, i % 2 ? PROT_READ : PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        check(own != MAP_FAILED, "the program could make only %d mappings of its own", i);
    }
    join(start(allocate, NULL));
    free(filled(SIZE, 1));

    for (int i = 0; i < BLOCKS; i += 2) {
        check(i % TOUCHED || blocks[i][0] == 'b', "live block %d changed", i);
        free(blocks[i]);
    }
}
