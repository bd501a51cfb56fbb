#include "runtime/thread_stacks.h"

#include "base/sys.h"
#include "os/protections.h"

#include <pthread.h>
#include <sys/resource.h>
#include <sys/single_threaded.h>

extern void *__libc_stack_end;

/* A stack is filed under the step in which it ends. The count is a prime, since stacks lie at even
 * distances. */
enum { STEP_SHIFT = 16, STEPS_SEARCHED = 16, PLACES = 1021 };

/* An entry is one word: the address of the stack's end, and below that its size in KiB. */
enum { SIZE_BITS = 16 };

static _Atomic uint64_t entries[PLACES];
static size_t first_bytes;
static THREAD_LOCAL size_t my_bytes;

void thread_stacks_start(void)
{
    struct rlimit limit = {8 * MIB, 0};
    sys(prlimit64, 0, RLIMIT_STACK, NULL, &limit);
    first_bytes = min_size(limit.rlim_cur, GIB);
}

/* glibc puts a thread's descriptor at the top of its stack. */
static uint64_t my_entry(void)
{
    return pthread_self() << SIZE_BITS | min_size(my_bytes, STEPS_SEARCHED << STEP_SHIFT) / KIB;
}

static _Atomic uint64_t *my_place(void)
{
    return &entries[(pthread_self() >> STEP_SHIFT) % PLACES];
}

void thread_stacks_add_mine(size_t bytes)
{
    /* The size includes the descriptor. */
    if (protects(bounds) && (my_bytes = excess(bytes, SMALLEST_PAGE_BYTES)))
        store_relaxed(my_place(), my_entry());
}

void thread_stacks_remove_mine(void)
{
    if (my_bytes)
        atomic_compare_exchange_strong(my_place(), &(uint64_t){my_entry()}, 0);
}

static uintptr_t end_of_first_or_mine(uintptr_t address)
{
    if ((uintptr_t)__libc_stack_end - address < first_bytes)
        return (uintptr_t)__libc_stack_end;
    return my_bytes && pthread_self() - address < my_bytes ? pthread_self() : 0;
}

uintptr_t thread_stack_own_end(void)
{
    return end_of_first_or_mine((uintptr_t)__builtin_frame_address(0));
}

uintptr_t thread_stack_end(uintptr_t address)
{
    uintptr_t end = end_of_first_or_mine(address);
    if (end || __libc_single_threaded)
        return end;
    size_t place = (address >> STEP_SHIFT) % PLACES;
    for (int step = 0; step <= STEPS_SEARCHED; step++, place = place + 1 < PLACES ? place + 1 : 0) {
        uint64_t entry = load_relaxed(&entries[place]);
        if ((entry >> SIZE_BITS) - address < (uint16_t)entry * KIB)
            return entry >> SIZE_BITS;
    }
    return 0;
}
