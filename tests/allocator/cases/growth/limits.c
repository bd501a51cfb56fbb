/* What fits in RLIMIT_AS or RLIMIT_DATA under glibc fits here. The argument names the limit. */
#include "table.h"

#define MOST_OF_IT (120 * MIB)

static void set_limit(void)
{
    bool data = case_argument && !strcmp(case_argument, "data");
    size_t limit = status_bytes(data ? "VmData:" : "VmSize:") + 200 * MIB;
    must(setrlimit(data ? RLIMIT_DATA : RLIMIT_AS, &(struct rlimit){limit, limit}) == 0);
}

/* The table goes on pointing to the blocks if they are to be `pinned`. */
static void use_and_free(size_t size, bool pinned)
{
    static void *volatile table[MOST_OF_IT / 1000];
    for (size_t i = 0; i < MOST_OF_IT / size; i++)
        table[i] = filled(size, 1);
    for (size_t i = 0; i < MOST_OF_IT / size; i++) {
        free(table[i]);
        table[i] = pinned ? table[i] : NULL;
    }
}

CASE(mapping_after_frees)
{
    set_limit();
    use_and_free(1000, false);
    map_anonymous(MOST_OF_IT, MAP_PRIVATE);
}

CASE(mapping_beside_stale_pointers)
{
    set_limit();
    use_and_free(1000, true);
    must(munmap(map_anonymous(MOST_OF_IT, MAP_PRIVATE), MOST_OF_IT) == 0);
    use_and_free(100000, true);
    map_anonymous(MOST_OF_IT, MAP_PRIVATE);
}

static void *rest(void *unused)
{
    pause();
    return unused;
}

CASE(threads_after_frees)
{
    set_limit();
    use_and_free(1000, false);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 8 * MIB);
    for (size_t i = 0; i < MOST_OF_IT / (8 * MIB); i++) {
        pthread_t thread;
        must((errno = pthread_create(&thread, &attributes, rest, NULL)) == 0);
    }
}

/* The variable holds the old address during the call, which must still not give that one out. */
CASE(buffer_is_replaced)
{
    static char *volatile buffer;
    set_limit();
    for (int round = 0; round < 3; round++) {
        free(buffer);
        char *next = malloc(MOST_OF_IT);
        check(next && next != buffer, "round %d failed", round);
        (buffer = next)[0] = 1;
    }
}

CASE(buffer_grows_beside_another)
{
    set_limit();
    size_t size = 10 * MIB;
    char *buffer = filled(size, 1);
    for (; size < 160 * MIB; size += 10 * MIB) {
        filled(100000, 2);
        must(buffer = realloc(buffer, size + 10 * MIB));
        memset(buffer + size, 1, 10 * MIB);
    }
    check(holds(buffer, size, 1), "the contents were lost");
    must(buffer = realloc(buffer, 100 * MIB));
    filled(70 * MIB, 3);
}
