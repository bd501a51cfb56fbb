#include "runtime/class_stacks.h"

#include "base/report.h"
#include "base/sys.h"
#include "os/mte.h"
#include "runtime/masked_lock.h"
#include "runtime/stack_chunks.h"

#include <linux/futex.h>
#include <pthread.h>

/* Nothing says when a suspended context will never run again. So it leaves a witness, a word on its
 * machine stack, and is taken for dead once that memory has been freed or reused. Whoever needs new
 * stacks looks at this many others, which keeps the dead to a small share. */
enum { SETS_PROBED = 4, SETS_PER_BATCH = 64, GENERATION_SHIFT = 32 };

struct stack_set {
    struct stack_tops shown;
    struct chunk *first[STACK_CLASSES];
    struct stack_set *next, *next_spare; /* the first is a ring of all */

    /* The number of owners so far, and below it the witness's value, or 0 unless suspended. */
    _Atomic uint64_t state;
    const uint32_t *_Atomic witness;
    uint32_t suspensions;
};

EXPORT THREAD_LOCAL struct stack_tops *markus_rt_stack_tops;

/* Guarded by the masked lock. */
static struct stack_set *ring, *spares;
static pthread_key_t exit_key;
static bool has_exit_key;

static struct stack_set *my_set(void)
{
    return (struct stack_set *)markus_rt_stack_tops;
}

bool class_stacks_in_use(void)
{
    return my_set();
}

static uint32_t generation_in(uint64_t state)
{
    return (uint32_t)(state >> GENERATION_SHIFT);
}

static uint64_t next_generation(uint64_t state)
{
    return (uint64_t)(generation_in(state) + 1) << GENERATION_SHIFT;
}

/* Dropping the pages also drops the pointers that dead locals held. */
static void empty(struct stack_set *set)
{
    memset(set->shown.tops, 0, sizeof set->shown.tops);
    for (size_t size_class = 0; size_class < STACK_CLASSES; size_class++)
        for (struct chunk *chunk = set->first[size_class]; chunk; chunk = chunk->next)
            chunk_discard(chunk);
}

static void give_up_my_set(void)
{
    struct stack_set *set = my_set();
    if (!set)
        return;
    markus_rt_stack_tops = NULL;
    atomic_signal_fence(memory_order_seq_cst);
    store_relaxed(&set->state, next_generation(load_relaxed(&set->state)));
    empty(set);
    uint64_t signal_mask = masked_lock_acquire();
    set->next_spare = spares;
    spares = set;
    masked_lock_release(signal_mask);
}

static void on_thread_exit(void *unused)
{
    (void)unused;
    if (sys_gettid() != sys_getpid()) /* the first thread's stack outlives it, and programs know */
        give_up_my_set();
}

void class_stacks_start(void)
{
    if (!has_exit_key)
        has_exit_key = pthread_key_create(&exit_key, on_thread_exit) == 0;
}

/* The kernel compares for us, since the memory may be unmapped. Nobody is woken or moved. */
static bool witness_is_gone(const uint32_t *witness, uint32_t value)
{
    long result = sys(futex, witness, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0, &exit_key, value);
    return result == -EAGAIN || result == -EFAULT;
}

static struct stack_set *take_from_the_dead(void)
{
    for (int probed = 0; ring && probed < SETS_PROBED; probed++) {
        struct stack_set *set = ring = ring->next;
        uint64_t state = load_acquire(&set->state);
        if ((uint32_t)state && witness_is_gone(load_relaxed(&set->witness), (uint32_t)state) &&
            atomic_compare_exchange_strong(&set->state, &state, next_generation(state))) {
            empty(set);
            return set;
        }
    }
    return NULL;
}

static struct stack_set *new_set(void)
{
    static struct stack_set *batch;
    static size_t left;
    if (!left) {
        batch = table_memory(SETS_PER_BATCH * sizeof *batch);
        left = SETS_PER_BATCH;
    }
    struct stack_set *set = &batch[--left];
    set->shown.gap_bytes = mte_is_on() ? 0 : RED_ZONE_BYTES;
    set->shown.tag_mask = mte_is_on() ? MTE_TAGS - 1 : 0;
    set->next = ring ? ring->next : set;
    if (ring)
        ring->next = set;
    return ring = set;
}

static COLD void attach_slow(void)
{
    uint64_t signal_mask = masked_lock_acquire();
    if (!class_stacks_in_use()) { /* or else a signal handler came first */
        struct stack_set *set = spares;
        if (set)
            spares = set->next_spare;
        else if (!(set = take_from_the_dead()))
            set = new_set();
        markus_rt_stack_tops = &set->shown;
    }
    class_stacks_start();
    masked_lock_release(signal_mask);
    if (has_exit_key)
        pthread_setspecific(exit_key, &exit_key);
}

static struct stack_set *attach(void)
{
    if (unlikely(!class_stacks_in_use()))
        attach_slow();
    return my_set();
}

static struct chunk *append(struct stack_set *set, unsigned size_class, unsigned slots,
                            struct chunk *last)
{
    struct chunk **link = last ? &last->next : &set->first[size_class];
    uint64_t signal_mask = masked_lock_acquire();
    if (!*link) /* or else a signal handler came first */
        *link = chunk_create(&set->shown, size_class, slots, last);
    masked_lock_release(signal_mask);
    return *link;
}

EXPORT void markus_rt_stack_grow(unsigned size_class, unsigned slots)
{
    struct stack_set *set = attach();
    uint64_t top = set->shown.tops[size_class];
    if ((top & STACK_MOST_ROOM) >= slots)
        return;
    struct chunk *chunk = top ? chunk_around(top >> STACK_ROOM_BITS) : NULL;
    do {
        struct chunk *next = chunk ? chunk->next : set->first[size_class];
        chunk = next ? next : append(set, size_class, slots, chunk);
    } while (chunk->slots < slots);
    if (!chunk->guarded)
        chunk_guard(chunk);
    set->shown.tops[size_class] = chunk->first_slot << STACK_ROOM_BITS | chunk->slots;
}

EXPORT void *markus_rt_stack_borrow(struct stack_loan **newest, struct stack_loan *loan,
                                    size_t size, size_t alignment)
{
    size_t slack = alignment > STACK_BEST_ALIGNMENT ? alignment : 0;
    unsigned size_class =
        stack_class_for(max_size(size, align_up(size + !size, alignment) + slack));
    if (size_class == STACK_CLASSES)
        report_bug(NULL, NULL, "stack overflow: a local variable of %zu bytes", size);
    if (!markus_rt_stack_tops || !(markus_rt_stack_tops->tops[size_class] & STACK_MOST_ROOM))
        markus_rt_stack_grow(size_class, 1);

    struct stack_tops *stacks = markus_rt_stack_tops;
    uint64_t top = stacks->tops[size_class], capacity = stack_class_capacity(size_class);
    stacks->tops[size_class] = top + ((capacity + stacks->gap_bytes) << STACK_ROOM_BITS) - 1;
    *loan = (struct stack_loan){*newest, &stacks->tops[size_class], top};
    *newest = loan;
    uintptr_t slot = top >> STACK_ROOM_BITS | (top & stacks->tag_mask) << MTE_TAG_SHIFT;
    return (void *)align_down(slot + capacity - size, alignment);
}

EXPORT void markus_rt_stack_repay(struct stack_loan **newest, uintptr_t stack_pointer)
{
    for (; *newest && (uintptr_t)*newest < stack_pointer; *newest = (*newest)->older)
        *(*newest)->top = (*newest)->top_before;
}

static void suspend(struct stack_set *set, uint32_t *witness)
{
    const uint32_t golden_ratio = 0x9e3779b1;
    markus_rt_stack_tops = NULL;
    *witness = ((uint32_t)(uintptr_t)set + ++set->suspensions) * golden_ratio | 1;
    store_relaxed(&set->witness, witness);
    store_release(&set->state, load_relaxed(&set->state) | *witness);
}

EXPORT void markus_rt_stack_save(struct stack_bookmark *bookmark, enum stack_crossing crossing)
{
    struct stack_set *set = crossing == CROSSING_SWAPCONTEXT ? my_set() : attach();
    bookmark->stacks = set;
    bookmark->crossing = crossing;
    if (!set)
        return;
    memcpy(bookmark->tops, set->shown.tops, sizeof bookmark->tops);
    bookmark->generation = generation_in(load_relaxed(&set->state));
    if (crossing == CROSSING_SWAPCONTEXT)
        suspend(set, &bookmark->witness);
}

static NOINLINE void resume(struct stack_set *set, const struct stack_bookmark *bookmark)
{
    /* Only a context that has ended, and followed its uc_link, brings its stacks here. One that
     * came by longjmp may go on later. */
    if (bookmark->crossing != CROSSING_SETJMP)
        give_up_my_set();
    if (!set)
        return;
    uint64_t state = load_relaxed(&set->state);
    do {
        if (generation_in(state) != bookmark->generation)
            report_fatal("a context resumed after its stack was overwritten: "
                         "build programs that copy stacks without --class-stacks");
    } while ((uint32_t)state &&
             !atomic_compare_exchange_weak(&set->state, &state, state - (uint32_t)state));
    markus_rt_stack_tops = &set->shown;
}

EXPORT void markus_rt_stack_restore(const struct stack_bookmark *bookmark)
{
    struct stack_set *set = bookmark->stacks;
    if (set != my_set())
        resume(set, bookmark);
    if (set)
        memcpy(set->shown.tops, bookmark->tops, sizeof bookmark->tops);
}
