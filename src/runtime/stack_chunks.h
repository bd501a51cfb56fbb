/* The memory of class stacks. A stack is a list of chunks, each a row of slots of one size with the
 * guards between them. A chunk keeps its class and its stack for good.
 * Locks: the masked lock, unless stated. */
#ifndef MARKUS_RUNTIME_STACK_CHUNKS_H
#define MARKUS_RUNTIME_STACK_CHUNKS_H

#include "runtime/trespass.h"

struct chunk {
    struct chunk *first_page; /* every page has a descriptor, and only the first holds the rest */
    struct chunk *next;
    const struct stack_tops *owner;
    uintptr_t first_slot;
    size_t bytes_before; /* the capacity of the earlier chunks of its stack */
    uint16_t slots;
    uint8_t size_class;
    bool guarded; /* false while it has no pages */
};

/* A chunk of `least_slots` or more, and longer than the one before it, which may be NULL. */
struct chunk *chunk_create(const struct stack_tops *owner, unsigned size_class, size_t least_slots,
                           const struct chunk *before);

/* Locks: none needed, for the owner. */
void chunk_guard(struct chunk *chunk);
void chunk_discard(struct chunk *chunk);

/* Locks: none needed. NULL if the address is in no chunk. */
struct chunk *chunk_around(uintptr_t address);

/* Locks: none needed. With red zones, see UNGUARDED. With MTE, reports a check that has failed. */
size_t chunk_room(const struct chunk *chunk, struct access access);
_Noreturn void chunk_report_mismatch(const struct chunk *chunk, uintptr_t tagged, bool write);

static inline size_t chunk_stride(const struct chunk *chunk)
{
    return stack_class_capacity(chunk->size_class) + chunk->owner->gap_bytes;
}

#endif
