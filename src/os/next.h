/* The definitions that ours hide: glibc's, or those of a library that wraps them too. */
#ifndef MARKUS_OS_NEXT_H
#define MARKUS_OS_NEXT_H

#include "base/base.h"

struct next_definition {
    const char *name;
    void *_Atomic address;
    const char *version; /* NULL for the default */
};

/* NEXT(poll)(fds, count, timeout) calls the hidden poll. Each use puts an entry in one section,
 * so that all can be looked up at start-up: dlsym is not safe in a signal handler. */
#define NEXT(function)                                      \
    ({                                                      \
        static NEXT_DEFINITION(definition, function);       \
        (__typeof__(&(function)))next_address(&definition); \
    })

#define NEXT_DEFINITION(variable, function) NEXT_IN_VERSION(variable, function, NULL)
#define NEXT_IN_VERSION(variable, function, version) \
    struct next_definition variable                  \
        __attribute__((section("markus_next"), used, aligned(8))) = {#function, NULL, version}

void next_look_up_all(void);

/* Whether that is glibc's code. False until all have been looked up. */
INTERNAL uintptr_t glibc_code_start, glibc_code_bytes;
static inline bool next_is_glibc(const void *function)
{
    return (uintptr_t)function - glibc_code_start < glibc_code_bytes;
}

/* A program that probes for a function finds ours, even if this glibc is too old to have it. The
 * next definition is then one that fails with ENOSYS, as if the kernel were. */
COLD void *next_address_slow(struct next_definition *definition);

static inline void *next_address(struct next_definition *definition)
{
    void *address = load_relaxed(&definition->address);
    return likely(address) ? address : next_address_slow(definition);
}

#endif
