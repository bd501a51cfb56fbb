/* Globals of each kind that a shared library may have, for modules.c. */
#include <stddef.h>

char exported[24] = "exported";
_Alignas(256) long zeroed[1 << 16];
extern char other_name[24] __attribute__((alias("exported")));
__attribute__((weak)) int replaceable[3] = {1, 2, 3};
__attribute__((section("listed"), used)) static const int first = 1;
__attribute__((section("listed"), used)) static const int second = 2;
extern const int __start_listed[], __stop_listed[];
static const char *const names[] = {"one", "two", exported + 2};

static int plain(size_t at)
{
    char local[40] = "local";
    return local[at] + (int)(__stop_listed - __start_listed) + *names[at % 3] + (int)zeroed[at];
}

__attribute__((used)) static void *resolve(void)
{
    volatile char local[40];
    for (volatile int i = 0; i < 40; i++)
        local[i] = 1;
    return local[0] ? plain : NULL;
}
int chosen(size_t at) __attribute__((ifunc("resolve")));

int read_exported(size_t at)
{
    return exported[at];
}
