/* Included before each file of the library, this counts its atomic read-modify-writes and the locks
 * that it takes, and prints both at exit. The writes that take and release a lock are left out. */
#ifndef COUNTING_H
#define COUNTING_H

#include <stdatomic.h>
#include <stdio.h>

__attribute__((weak)) unsigned long counted_writes, counted_locks, counts_are_printed;

#define IN_LOCK_C (!__builtin_strcmp(__FILE__, "src/base/lock.c"))
#define COUNTED(step) \
    ((void)__atomic_fetch_add(&counted_writes, !IN_LOCK_C, __ATOMIC_RELAXED), step)

#undef atomic_fetch_add
#undef atomic_fetch_add_explicit
#undef atomic_fetch_sub
#undef atomic_fetch_or
#undef atomic_fetch_and
#undef atomic_exchange
#undef atomic_compare_exchange_weak
#undef atomic_compare_exchange_strong
#define atomic_fetch_add(place, value) atomic_fetch_add_explicit(place, value, __ATOMIC_SEQ_CST)
#define atomic_fetch_add_explicit(place, value, order) \
    COUNTED(__atomic_fetch_add(place, value, order))
#define atomic_fetch_sub(place, value) COUNTED(__atomic_fetch_sub(place, value, __ATOMIC_SEQ_CST))
#define atomic_fetch_or(place, value) COUNTED(__atomic_fetch_or(place, value, __ATOMIC_SEQ_CST))
#define atomic_fetch_and(place, value) COUNTED(__atomic_fetch_and(place, value, __ATOMIC_SEQ_CST))
#define atomic_compare_exchange_weak atomic_compare_exchange_strong
#define atomic_compare_exchange_strong(place, expected, value)                                \
    COUNTED(atomic_compare_exchange_strong_explicit(place, expected, value, __ATOMIC_SEQ_CST, \
                                                    __ATOMIC_SEQ_CST))

/* In lock.c, this releases a lock. */
#define atomic_exchange(place, value)                                       \
    ((void)__atomic_fetch_add(&counted_locks, IN_LOCK_C, __ATOMIC_RELAXED), \
     COUNTED(atomic_exchange_explicit(place, value, __ATOMIC_SEQ_CST)))

__attribute__((destructor)) static void print_counts(void)
{
    if (!counts_are_printed++)
        dprintf(1, "%lu %lu\n", counted_writes, counted_locks);
}

#endif
