/* The loader calls an ifunc's resolver, and so its helpers, before any constructor and before
 * thread-local data has its values. */
#include "case.h"

static volatile size_t count = 4;

NOINLINE int has_vectors(void)
{
    unsigned char fixed[200], variable[count];
    memset(opaque(fixed), 223, sizeof fixed);
    memcpy(opaque(variable), fixed, count);
    return *(unsigned char *)opaque(variable) == 223;
}

static int plain(void)
{
    return 1;
}

static int vectored(void)
{
    return 2;
}

__attribute__((used)) static int (*resolve(void))(void)
{
    return has_vectors() ? vectored : plain;
}

int chosen(void) __attribute__((ifunc("resolve")));

int main(void)
{
    CHECK(chosen() == 2 && has_vectors());
}
