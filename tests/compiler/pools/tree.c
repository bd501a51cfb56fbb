/* Allocates at each leaf of a recursion that branches in two. */
#include <stdlib.h>

static void *volatile block;

__attribute__((noinline)) static void descend(int levels)
{
    if (levels) {
        descend(levels - 1);
        descend(levels - 1);
    } else {
        block = malloc(16);
        free(block);
    }
    block = NULL;
}

int main(void)
{
    descend(10);
}
