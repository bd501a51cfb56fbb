/* A block is freed again much later, which could leave one place with two owners. */
#include "bug.h"

static void *volatile block;

int main(void)
{
    const char first[OBJECT_BYTES] = "first owner", second[OBJECT_BYTES] = "second owner";
    free(block = malloc(OBJECT_BYTES));
    spray(first);
    free(block);
    spray(second);
    sprayed_count = SPRAYED;
    check_spray(first);
}
