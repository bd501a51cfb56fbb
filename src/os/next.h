/* The definitions that ours hide: glibc's, or those of a library that wraps them too. */
#ifndef MARKUS_OS_NEXT_H
#define MARKUS_OS_NEXT_H

#include "base/base.h"

struct next_definition {
    const char *name;
    void *_Atomic address;
};

/* NEXT(poll)(fds, count, timeout) calls the hidden poll. Each use puts an entry in one section,
 * so that all can be looked up at start-up: dlsym is not safe in a signal handler. */
#define NEXT(function)                                                                      \
    ({                                                                                      \
        static struct next_definition definition                                            \
            __attribute__((section("markus_next"), used, aligned(16))) = {#function, NULL}; \
        (__typeof__(&(function)))next_address(&definition);                                 \
    })

void next_look_up_all(void);
COLD void *next_address_slow(struct next_definition *definition);

static inline void *next_address(struct next_definition *definition)
{
    void *address = load_relaxed(&definition->address);
    return likely(address) ? address : next_address_slow(definition);
}

#endif
