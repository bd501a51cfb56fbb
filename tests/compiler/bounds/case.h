/* What the correct programs here share. Each runs the part that its argument names. */
#include <markus.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NOINLINE __attribute__((noinline))
#define UNCHECKED __attribute__((noinline, disable_sanitizer_instrumentation))
#define CHECK(condition) \
    ((condition) ? (void)0 : (printf("line %d: %s\n", __LINE__, #condition), exit(1)))

#define PART(name) (argc > 1 && !strcmp(argv[1], #name) ? (name(), exit(0)) : (void)0)

static inline char *opaque(const void *pointer)
{
    __asm__ volatile("" : "+r"(pointer) : : "memory");
    return (char *)pointer;
}

static inline void fill(void *start, int value, size_t size)
{
    memset(opaque(start), value, size);
}

static inline int holds(const void *start, int value, size_t size)
{
    const char *bytes = opaque(start);
    return bytes[0] == (char)value && !memcmp(bytes, bytes + 1, size - 1);
}

/* Where the next local of 100 bytes would go: the same place again unless slots have leaked. */
__attribute__((noinline, unused)) static uintptr_t next_slot(void)
{
    char local[100];
    return (uintptr_t)opaque(local);
}

/* Counts the different addresses that it is shown, up to a limit that no reuse comes near. */
enum { MOST_PLACES = 256 };
static inline size_t count_place(uintptr_t place)
{
    static uintptr_t seen[MOST_PLACES];
    static size_t count;
    for (size_t i = 0; i < count; i++)
        if (seen[i] == place)
            return count;
    if (count < MOST_PLACES)
        seen[count++] = place;
    return count;
}
