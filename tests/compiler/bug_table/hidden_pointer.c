/* Freed blocks are written to through pointers that no audit could see, wherever their places have
 * gone to objects from elsewhere in the program. */
#include "bug.h"

enum { PLACES = 200000 }; /* more than can be in quarantine again when the spray comes */
static uintptr_t disguised[PLACES];

/* By their low bits, since the others may hold a tag. */
static int compare(const void *a, const void *b)
{
    uint32_t first = (uint32_t) * (const uintptr_t *)a, second = (uint32_t) * (const uintptr_t *)b;
    return (first > second) - (first < second);
}

int main(void)
{
    const char other[OBJECT_BYTES] = "another object";
    for (size_t i = 0; i < PLACES; i++)
        disguised[i] = ~(uintptr_t)opaque(malloc(OBJECT_BYTES));
    for (size_t i = 0; i < PLACES; i++)
        free((void *)~disguised[i]);
    qsort(disguised, PLACES, sizeof *disguised, compare);
    spray_widely(other);
    for (size_t i = 0; i < sprayed_count; i++) {
        uintptr_t place = ~(uintptr_t)sprayed[i];
        const uintptr_t *stale = bsearch(&place, disguised, PLACES, sizeof place, compare);
        if (stale)
            ((char *)~*stale)[OBJECT_BYTES / 2] = 'A';
    }
    check_spray(other);
}
