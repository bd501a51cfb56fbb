/* Zero sizes behave as in glibc. Impossible sizes give NULL and ENOMEM, and
 * leave both the old block and the allocator in working order. */
#include "case.h"
#include <malloc.h>

#define REFUSED(call)                                                               \
    do {                                                                            \
        errno = 0;                                                                  \
        check(!opaque(call), "%s succeeded for %#zx", #call, huge);                 \
        check(errno == ENOMEM, "%s left errno at %d for %#zx", #call, errno, huge); \
    } while (0)

static void refuse(size_t huge)
{
    void *kept = filled(100, 'k'), *aligned;
    REFUSED(malloc(huge));
    REFUSED(calloc(1, huge));
    REFUSED(calloc(huge, 16));
    REFUSED(realloc(opaque(kept), huge));
    REFUSED(reallocarray(opaque(kept), huge, 16));
    REFUSED(memalign(4096, huge));
    REFUSED(pvalloc(huge));
    check(posix_memalign(&aligned, 64, huge) == ENOMEM, "posix_memalign accepted %#zx", huge);
    churn(64 * MIB);
    check(holds(kept, 100, 'k'), "a failed realloc() damaged the block");
    free(kept);
    free(filled(MIB, 1));
}

int main(void)
{
    void *empty[] = {malloc(0), malloc(0), calloc(0, 8), realloc(NULL, 0)};
    for (size_t i = 0; i < COUNT(empty); i++) {
        check(empty[i], "zero-size request %zu returned NULL", i);
        for (size_t j = 0; j < i; j++)
            check(opaque(empty[i]) != empty[j], "two zero-size blocks share an address");
    }
    for (size_t i = 0; i < COUNT(empty); i++)
        free(empty[i]);

    /* 2^60 + 1 elements of 16 bytes wrap round to 16 bytes. */
    volatile size_t sizes[] = {SIZE_MAX, SIZE_MAX - 4096, SIZE_MAX / 2 + 1, SIZE_MAX / 2,
                               ((size_t)1 << 60) + 1};
    for (size_t i = 0; i < COUNT(sizes); i++)
        refuse(sizes[i]);
    check(!opaque(realloc(filled(100, 1), 0)), "realloc(p, 0) did not return NULL");
}
