/* jemalloc, tcmalloc and mimalloc, in a program that links one of them as a shared library. */
#ifndef MARKUS_LIBC_ALLOC_OTHER_ALLOCATORS_H
#define MARKUS_LIBC_ALLOC_OTHER_ALLOCATORS_H

#include "os/modules.h"

struct their_function {
    void *_Atomic address;
    _Atomic bool sought;
};

void *their_address(struct their_function *function, const char *name);

/* The definition that ours hides, or NULL. */
#define THEIRS(name)                                          \
    ({                                                        \
        static struct their_function function;                \
        (__typeof__(&(name)))their_address(&function, #name); \
    })

bool other_allocator_is(const struct link_map *module);

/* Whether the name has the form of one of their calls. */
bool other_allocator_has(const char *name);

/* The size of a block that one of them made through a call that we leave to it, or 0. */
size_t other_allocator_block_size(const void *address);

/* Gives such a block back. Does nothing for any other address. */
void other_allocator_free(void *address);

#endif
