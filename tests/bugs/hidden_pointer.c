/* Freed blocks are written to through pointers that no audit could see, wherever their places have
 * gone to objects from elsewhere in the program. */
#include "bug.h"

static uintptr_t disguised[SPRAYED];

/* By their low bits, since the others may hold a tag. */
static int compare(const void *a, const void *b)
{
    uint32_t first = (uint32_t) * (const uintptr_t *)a, second = (uint32_t) * (const uintptr_t *)b;
    return (first > second) - (first < second);
}

int main(void)
{
    const char other[OBJECT_BYTES] = "another object";
    for (size_t i = 0; i < SPRAYED; i++) {
        void *block = opaque(malloc(OBJECT_BYTES));
        disguised[i] = ~(uintptr_t)block;
        free(block);
    }
    qsort(disguised, SPRAYED, sizeof *disguised, compare);
    spray_widely(other);
    for (size_t i = 0; i < sprayed_count; i++) {
        uintptr_t place = ~(uintptr_t)sprayed[i];
        const uintptr_t *stale = bsearch(&place, disguised, SPRAYED, sizeof place, compare);
        if (stale)
            ((char *)~*stale)[OBJECT_BYTES / 2] = 'A';
    }
    check_spray(other);
}
