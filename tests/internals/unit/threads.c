/* The parts that work without stopping threads, driven from several at once for ThreadSanitizer.
 * The argument names the part. Each also checks what it can see for itself. */
#include "base/options.h"
#include "base/stats.h"
#include "heap/cache.h"
#include "heap/heap.h"
#include "heap/quarantine.h"
#include "heap/release.h"
#include "heap/small.h"
#include "heap/strike.h"
#include "os/arena.h"
#include "os/pages.h"
#include "os/process.h"
#include "scan/kernel.h"
#include "unit.h"

#include <pthread.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>

enum { THREADS = 4, ROUNDS = 6000 };

static void *(*shared_body)(void *);
static pthread_barrier_t all_done;

/* A late starter would take over the cache of a thread that has ended. The kernel orders those two,
 * but ThreadSanitizer sees that only through a join. */
static void *run_and_wait_for_all(void *number)
{
    shared_body(number);
    pthread_barrier_wait(&all_done);
    return NULL;
}

static void on_every_thread(void *(*body)(void *))
{
    pthread_t threads[THREADS];
    shared_body = body;
    expect(pthread_barrier_init(&all_done, NULL, THREADS) == 0);
    for (uintptr_t i = 0; i < THREADS; i++)
        expect(pthread_create(&threads[i], NULL, run_and_wait_for_all, (void *)(i + 1)) == 0);
    for (size_t i = 0; i < THREADS; i++)
        expect(pthread_join(threads[i], NULL) == 0);
    expect(pthread_barrier_destroy(&all_done) == 0);
}

static struct lock lock = LOCK_OF_RANK(LOCK_AUDIT);
static size_t guarded_count;

static void *contend(void *number)
{
    random_state = (uintptr_t)number;
    for (int round = 0; round < ROUNDS; round++) {
        if (below(2) || !(below(2) ? lock_try(&lock) : lock_acquire_within(&lock, below(50000))))
            lock_acquire(&lock);
        guarded_count++;
        if (!below(50))
            sched_yield();
        lock_release(&lock);
        expect(!lock_any_held());
    }
    return NULL;
}

static void *use_arena(void *number)
{
    random_state = (uintptr_t)number;
    for (int round = 0; round < ROUNDS; round++) {
        size_t size = 1 + below((size_t)1 << below(14));
        unsigned char *memory = arena_allocate(&heap_arena, size);
        memset(memory, (int)(uintptr_t)number, size);
        expect(memory[below(size)] == (uintptr_t)number);
        arena_free(&heap_arena, memory, size);
    }
    return NULL;
}

/* Stands in for the stop, which orders an audit after the frees that it decides on. */
static pthread_rwlock_t world = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

/* Releases the whole quarantine while the other threads go on. */
static void release_all(bool may_trim)
{
    if (!lock_try(&lock))
        return;
    quarantine_choose_all();
    pthread_rwlock_wrlock(&world);
    pthread_rwlock_unlock(&world);
    release_candidates(true);
    if (may_trim && !below(4))
        heap_trim();
    lock_release(&lock);
}

static void *use_heap(void *number)
{
    static size_t *_Atomic shelf[64];
    random_state = (uintptr_t)number;
    for (int round = 0; round < ROUNDS; round++) {
        size_t size = sizeof(size_t) + below((size_t)1 << below(below(20) ? 12 : 22));
        pthread_rwlock_rdlock(&world);
        size_t *block = heap_allocate(
            (struct request){size, GRANULE_BYTES, below(2), below(2), size > SMALL_MAX_BYTES});
        expect(block && !*block);
        *block = size;
        if ((block = atomic_exchange(&shelf[below(COUNT(shelf))], block))) {
            struct block found = heap_block_around((uintptr_t)block);
            expect(found.state == SLOT_LIVE && *block < found.size && *block);
            heap_quarantine(found);
        }
        if (!below(500))
            cache_flush();
        pthread_rwlock_unlock(&world);
        if (!below(100))
            release_all(true);
    }
    return NULL;
}

/* Any thread frees the blocks of any ring, while their chunks move, are abandoned and are tidied.
 */
static void *use_rings(void *number)
{
    static size_t *_Atomic shelf[4];
    random_state = (uintptr_t)number;
    for (int round = 0; round < ROUNDS; round++) {
        size_t size = round % 2 ? 3000 : 20000;
        pthread_rwlock_rdlock(&world);
        size_t *block = heap_allocate((struct request){size, GRANULE_BYTES, 0, false, 1});
        expect(block && !*block);
        *block = size;
        if (below(2))
            block = atomic_exchange(&shelf[below(COUNT(shelf))], block);
        if (block) {
            struct block found = heap_block_around((uintptr_t)block);
            expect(found.state == SLOT_LIVE && *block < found.size && *block);
            heap_quarantine(found);
        }
        if (!below(1500))
            cache_flush();
        pthread_rwlock_unlock(&world);
        if (!below(500))
            release_all(false);
    }
    return NULL;
}

static struct shadow shadow;
static uintptr_t freed[2000];

static void *strike_the_even(void *unused)
{
    for (size_t i = 0; i < COUNT(freed); i += 2)
        kernel_scalar(&shadow, &freed[i], 1, 0);
    return unused;
}

/* Markers strike the same candidates off at once, and each is queued for scanning once. */
static void strike_together(void)
{
    size_t struck_bytes = 0;
    for (size_t i = 0; i < COUNT(freed); i++) {
        freed[i] =
            (uintptr_t)heap_allocate((struct request){i % 50 ? 200 : 40000, 16, 0, false, 0});
        struct block block = heap_block_around(freed[i]);
        struck_bytes += i % 2 ? 0 : block.size;
        heap_quarantine(block);
    }
    lock_acquire(&lock);
    quarantine_choose_all();
    shadow = strike_shadow(false);
    on_every_thread(strike_the_even);
    LOCAL_RANGES(queued);
    strike_take_reached(&queued, false, NULL);
    expect(ranges_bytes(&queued) == struck_bytes);
    expect(release_candidates(true).held_bytes == struck_bytes);
    lock_release(&lock);
}

static slice_work *shared_work;
static _Atomic ptrdiff_t slices_left;
static size_t times_shared;

static void *claim_slices(void *unused)
{
    for (ptrdiff_t left; (left = atomic_fetch_sub(&slices_left, 1)) > 0;)
        shared_work((size_t)left - 1);
    return unused;
}

static void share(slice_work *work, size_t slices)
{
    shared_work = work;
    slices_left = (ptrdiff_t)slices;
    times_shared++;
    on_every_thread(claim_slices);
}

/* Several threads choose from thousands of spans, and release all but what has been struck off. */
static void release_together(void)
{
    enum { BLOCKS = 40000, BLOCK_BYTES = 8000, HELD_ONE_IN = 50 };
    static uintptr_t blocks[BLOCKS];
    for (size_t i = 0; i < BLOCKS; i++)
        blocks[i] = (uintptr_t)heap_allocate((struct request){BLOCK_BYTES, 16, 0, false, 0});
    size_t size = heap_block_around(blocks[0]).size;
    for (size_t i = 0; i < BLOCKS; i++)
        slot_quarantine((void *)blocks[i], 0, heap_block_around(blocks[i]).record);
    quarantine_sharer = share;
    lock_acquire(&lock);
    expect(quarantine_choose_all() == BLOCKS * size && times_shared == 1);
    shadow = strike_shadow(false);
    for (size_t i = 0; i < BLOCKS; i += HELD_ONE_IN)
        kernel_scalar(&shadow, &blocks[i], 1, 0);
    expect(release_candidates(true).held_bytes == BLOCKS / HELD_ONE_IN * size && times_shared == 2);
    lock_release(&lock);
    for (size_t i = 0; i < BLOCKS; i++)
        expect((heap_block_around(blocks[i]).state == SLOT_QUARANTINED) == !(i % HELD_ONE_IN));
}

/* ThreadSanitizer lets a program map memory only in a few places, which layout_init does
 * not know. */
static void lay_out_where_allowed(void)
{
    const size_t part = 16 * GIB;
    page_bytes = getauxval(AT_PAGESZ);
    char *window =
        mmap(NULL, (REGION_COUNT + 1) * part, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    expect(window != MAP_FAILED && munmap(window, (REGION_COUNT + 1) * part) == 0);
    for (size_t id = 0; id < REGION_COUNT; id++)
        regions[id] = (struct region){align_up((uintptr_t)window, GIB) + id * part, part / 2, 0};
    layout_place_ring(part / 4);
    expect(region_grow(REGION_PROCESS, page_bytes));
}

int main(int argc, char **argv)
{
    expect(argc == 2);
    options_reset();
    options_apply(strcmp(argv[1], "strike") ? "move_pages=0" : "on_free=keep");
    lay_out_where_allowed();
    process_init();
    heap_init(true);
    if (!strcmp(argv[1], "lock")) {
        on_every_thread(contend);
        expect(guarded_count == THREADS * ROUNDS);
    } else if (!strcmp(argv[1], "arena")) {
        on_every_thread(use_arena);
    } else if (!strcmp(argv[1], "heap")) {
        allowance.row_bytes = MIB;
        on_every_thread(use_heap);
        on_every_thread(use_heap); /* These take over the caches of the first. */
        expect(load_relaxed(&usage.released));
    } else if (!strcmp(argv[1], "rings")) {
        allowance.ring_bytes = allowance.all_rings_bytes = GIB;
        allowance.abandoned_chunks = KIB;
        on_every_thread(use_rings);
        expect(stat_get(bytes_retired) > 16 * MIB);
    } else if (!strcmp(argv[1], "release")) {
        release_together();
    } else {
        strike_together();
    }
    return 0;
}
