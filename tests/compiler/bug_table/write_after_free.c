/* A freed block is written to after its place may have gone to another. */
#include "bug.h"

static char *volatile block;

int main(void)
{
    const char other[OBJECT_BYTES] = "another object";
    free(block = malloc(OBJECT_BYTES));
    spray(other);
    block[OBJECT_BYTES / 2] = 'A';
    check_spray(other);
}
