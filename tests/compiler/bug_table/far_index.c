/* A write at an index that leads from one block right into another. */
#include "bug.h"

int main(void)
{
    const char other[OBJECT_BYTES] = "another object";
    spray(other);
    char *block = sprayed[SPRAYED / 2];
    ptrdiff_t index = sprayed[SPRAYED / 2 + 16] - block;
    ((char *)opaque(block))[index] = 'A';
    check_spray(other);
}
