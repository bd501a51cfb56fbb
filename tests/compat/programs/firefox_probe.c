/* Preloaded after markus into Firefox. At exit, asks each of its entry points for a block. A page
 * can render, and audits release much, while one of them still goes round markus. */
#include "states.h"
#include <dlfcn.h>

__attribute__((destructor)) static void probe(void)
{
    static const struct {
        const char *name;
        const void *first;
        size_t second;
    } calls[] = {
        {"malloc", (void *)64, 0},      {"_Znwm", (void *)64, 0},
        {"_Znam", (void *)64, 0},       {"_ZnwmRKSt9nothrow_t", (void *)64, 0},
        {"moz_xmalloc", (void *)64, 0}, {"moz_xcalloc", (void *)1, 64},
        {"moz_xrealloc", NULL, 64},     {"moz_xmemalign", (void *)64, 64},
        {"moz_xmemdup", "text", 4},     {"moz_xstrdup", "text", 0},
        {"moz_xstrndup", "text", 4},    {"moz_arena_malloc", NULL, 64},
    };
    void (*delete)(void *) = dlsym(RTLD_DEFAULT, "_ZdlPv");
    size_t (*size_of)(void *) = dlsym(RTLD_DEFAULT, "moz_malloc_size_of");
    size_t (*good_size)(size_t) = dlsym(RTLD_DEFAULT, "malloc_good_size");
    if (!size_of)
        return; /* a launcher */
    for (size_t i = 0; i < COUNT(calls); i++) {
        void *(*function)(const void *, size_t) = dlsym(RTLD_DEFAULT, calls[i].name);
        check(function, "there is no %s", calls[i].name);
        void *given = function(calls[i].first, calls[i].second);
        expect_state(given, MARKUS_LIVE, calls[i].name);
        must(size_of(given) >= 4);
        expect_freed_by(delete, given);
    }
    for (size_t size = 1; size < MIB; size += 1 + size / 8) {
        void *given = malloc(size);
        must(size <= good_size(size) && good_size(size) <= size_of(given));
        free(given);
    }
    puts("every entry point leads to markus");
}
