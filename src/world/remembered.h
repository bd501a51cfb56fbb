/* What we know of the program's memory without /proc: its last listing, kept up to date by the
 * wrappers, and the roots that the program has added. */
#ifndef MARKUS_WORLD_REMEMBERED_H
#define MARKUS_WORLD_REMEMBERED_H

#include "os/ranges.h"

/* For the wrappers. Safe in a signal handler, and never wait for long. Call the first before memory
 * can be written through the range, and the second before its addresses can be reused. */
void remember_mapping(uintptr_t start, size_t size);
bool forget_mapping(uintptr_t start, size_t size); /* returns whether it forgot anything */
bool is_remembered(uintptr_t start, size_t size);

/* For a new thread. Its result lies there until it is joined, when the thread is long gone. */
void remember_own_stack(size_t stack_bytes);

/* Between these, memory may be at an address that we have not been told of. */
void remember_move_begins(void);
void remember_move_ends(void);

/* Locks: none held. */
bool remember_root(uintptr_t start, uintptr_t end);
bool forget_root(uintptr_t start, uintptr_t end);

/* The rest needs LOCK_REGISTRY. */

/* Adds the added roots, widened to whole words, to a set that then needs ranges_normalise. */
void remembered_push_roots(range_set *set);

/* Only what the wrappers and the last listing gave. */
void remembered_copy(range_set *set);

/* With the program stopped: replaces what is remembered by a listing, or takes out those parts of
 * `unread` that are no longer mapped. */
void remembered_replace(const range_set *mappings);
void remembered_drop(const range_set *unread);

/* With the program stopped, gives the remembered mappings, the data of every loaded object, the
 * break, and each thread's stack and TLS. Parts may be unmapped. Returns why it cannot, or NULL. */
const char *remembered_mappings(range_set *set);

void remembered_init(void);

/* In a new process. `intact` is false if it was copied while another thread held the lock. */
void remembered_after_fork(bool intact);

#endif
