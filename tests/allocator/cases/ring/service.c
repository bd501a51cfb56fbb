/* What a ring does for a program, and what it must not change. The argument is a block's size. */
#include "scratch.h"
#include "states.h"

static void *by_calloc(size_t size)
{
    void *block = opaque(calloc(1, size));
    check(holds(block, size, 0), "calloc's block is not zeroed");
    return block;
}

static void *by_realloc(size_t size)
{
    void *block = opaque(realloc(filled(size / 4, 7), size));
    check(holds(block, size / 4, 7), "realloc lost the contents");
    return block;
}

static void *by_posix_memalign(size_t size)
{
    void *block;
    must(!posix_memalign(&block, 256, size) && (uintptr_t)block % 256 == 0);
    return block;
}

static void *by_aligned_alloc(size_t size)
{
    void *block = opaque(aligned_alloc(64, size));
    must(block && (uintptr_t)block % 64 == 0);
    return block;
}

static void *by_new(size_t size)
{
    static void *(*new)(size_t);
    if (!new)
        must(new = (void *(*)(size_t))dlsym(RTLD_DEFAULT, "_Znwm"));
    return opaque(new (size));
}

static void *use_every_call(void *unused)
{
    void *(*const calls[])(size_t) = {by_calloc, by_realloc, by_posix_memalign, by_aligned_alloc,
                                      by_new};
    size_t size = chosen_size(), count = 8 * WARMING_BYTES / size;
    for (size_t call = 0; call < COUNT(calls); call++) {
        size_t served = 0;
        for (size_t i = 0; i < count; i++) {
            void *block = calls[call](size);
            must(malloc_usable_size(block) >= size);
            served += is_in_ring(block);
            free(memset(block, 1, size));
        }
        check(served > count / 2, "call %zu: %zu of %zu blocks were cut", call, served, count);
    }
    return unused;
}

CASE(every_call_in_every_thread)
{
    pthread_t other = start(use_every_call, NULL);
    use_every_call(NULL);
    join(other);
}

CASE(blocks_are_wiped)
{
    size_t size = chosen_size();
    for (size_t done = 0; done < 4 * WARMING_BYTES; done += size) {
        char *block = opaque(malloc(size));
        check(holds(block, size, 0), "a new block shows an earlier owner's data");
        free(memset(block, 1, malloc_usable_size(block)));
    }
}

/* A stale write travels with the pages. */
CASE(calloc_wipes_stale_writes)
{
    size_t size = chosen_size();
    for (size_t done = 0; done < 4 * WARMING_BYTES; done += size) {
        char *block = by_calloc(size);
        free(opaque(memset(block, 1, size)));
        memset(opaque(block), 2, size);
    }
    must(stats().bytes_retired > WARMING_BYTES);
}

CASE(states_and_statistics)
{
    size_t size = chosen_size();
    char *block = ring_block(size);
    size_t bytes = malloc_usable_size(block) + 1;
    must(markus_block_state(block) == MARKUS_LIVE &&
         markus_block_state(block + size) == MARKUS_LIVE);
    struct markus_stats before = stats();
    free(opaque(block));
    struct markus_stats after = stats();
    must(after.bytes_live == before.bytes_live - bytes &&
         after.bytes_freed == before.bytes_freed + bytes);
    must(markus_block_state(block + size / 2) == MARKUS_QUARANTINED);
    use_scratch(size, WARMING_BYTES);
    must(!markus_audit() && markus_block_state(block) == MARKUS_QUARANTINED);
    malloc_trim(0);
    must(!markus_audit());
    check(stats().bytes_quarantined < 8 * BERTH_BYTES &&
              stats().bytes_live <= after.bytes_live + 8 * KIB,
          "%lu bytes are in quarantine", stats().bytes_quarantined);
}

CASE(stale_pointers_reach_no_other_block)
{
    enum { KEPT = 32 };
    static char *volatile stale[KEPT];
    size_t size = chosen_size();
    for (size_t i = 0; i < KEPT; i++)
        free(stale[i] = i ? after_scratch(size, 3 * MIB) : ring_block(size));
    for (size_t i = 0; i < KEPT; i++)
        stale[i] += i % 2 * size;
    churn_through_audit_under_test();
    for (int round = 0; round < 8; round++) {
        must(!markus_audit());
        for (size_t done = 0; done < 2 * WARMING_BYTES; done += 32 * KIB) {
            char *block = opaque(malloc(32 * KIB));
            for (size_t each = 0; each < KEPT; each++)
                check((size_t)(stale[each] - block) >= 32 * KIB, "a freed block was reused");
            free(block);
        }
    }
}

/* The pointer may vanish with the page. Until then it counts. */
CASE(pointer_stored_in_retired_chunk)
{
    size_t size = chosen_size();
    void *volatile *holder = (void *)ring_block(size);
    free(opaque((void *)holder));
    use_scratch(size, WARMING_BYTES);
    static volatile uintptr_t inverted[64];
    size_t count =
        size / sizeof *holder < COUNT(inverted) ? size / sizeof *holder : COUNT(inverted);
    for (size_t i = 0; i < count; i++) {
        inverted[i] = ~(uintptr_t)(holder[i] = malloc(1000));
        free(holder[i]);
    }
    churn_through_audit_under_test();
    must(!markus_audit());
    for (size_t i = 0; i < count; i++)
        check(!holder[i] || markus_block_state((void *)~inverted[i]) == MARKUS_QUARANTINED,
              "a freed block was reused");
}

CASE(pointer_in_live_block)
{
    static volatile uintptr_t inverted[16];
    void *volatile *holder = (void *)ring_block(sizeof inverted);
    for (size_t i = 0; i < COUNT(inverted); i++) {
        inverted[i] = ~(uintptr_t)(holder[i] = malloc(1000));
        free(holder[i]);
    }
    for (int round = 0; round < 3; round++) {
        churn_through_audit_under_test();
        must(!markus_audit());
        for (size_t i = 0; i < COUNT(inverted); i++)
            must(markus_block_state((void *)~inverted[i]) == MARKUS_QUARANTINED);
        use_scratch(chosen_size(), WARMING_BYTES);
    }
}

static void *_Atomic passed[2];
static atomic_bool finished;

static void *free_what_is_passed(void *unused)
{
    for (size_t i = 0; !finished; i++) {
        void *block = atomic_exchange(&passed[i % COUNT(passed)], NULL);
        check(!block || holds(block, chosen_size(), 3), "a live block was overwritten");
        free(block);
        if (i % COUNT(passed) == 0)
            sched_yield();
    }
    return unused;
}

CASE(freed_by_another_thread)
{
    pthread_t other = start(free_what_is_passed, NULL);
    for (size_t i = 0; i < 16 * WARMING_BYTES / chosen_size(); i++)
        free(atomic_exchange(&passed[i % COUNT(passed)], filled(chosen_size(), 3)));
    finished = true;
    join(other);
    must(stats().bytes_retired > WARMING_BYTES);
}

/* As for the stack of a coroutine. */
CASE(protected_page_in_a_block)
{
    size_t size = 100 * KIB + 2 * PAGE;
    char *block = ring_block(size);
    must(mprotect(block + PAGE - (uintptr_t)block % PAGE, PAGE, PROT_NONE) == 0);
    free(block);
    for (size_t done = 0; done < 2 * WARMING_BYTES; done += size)
        free(filled(size, 1));
}

static NOINLINE void *survivor_at_depth(size_t depth)
{
    char *room = opaque(__builtin_alloca(16 * depth + 16));
    void *block = after_scratch(4000, 3 * MIB);
    opaque(room);
    return memset(block, (int)depth, 4000);
}

/* An input chooses the depth of the stack, and so makes a new site for each survivor. */
CASE(survivors_cost_little)
{
    static void *kept[1500];
    size_t cut = 0;
    for (size_t i = 0; i < COUNT(kept); i++)
        cut += is_in_ring(kept[i] = survivor_at_depth(i));
    for (size_t i = 0; i < COUNT(kept); i++)
        check(holds(kept[i], 4000, (int)i), "a block that outlived its neighbours was lost");
    check(cut > 16, "only %zu survivors were cut from a ring", cut);
    check(count_mappings() < 1200, "there are %zu mappings", count_mappings());
    check(peak_rss() < 64 * MIB, "the peak was %zu MiB", peak_rss() / MIB);
    for (size_t i = 0; i < COUNT(kept); i++)
        free(kept[i]);
    explicit_bzero(kept, sizeof kept);
    malloc_trim(0);
    check(count_mappings() < 200, "%zu mappings have outlived the survivors", count_mappings());
}

CASE(mappings_that_chunks_leave_are_joined)
{
    use_scratch(100 * KIB, WARMING_BYTES);
    size_t before = count_mappings();
    for (int round = 0; round < 8; round++) {
        use_scratch(100 * KIB, 8 * WARMING_BYTES);
        check(count_mappings() < before + 32, "%zu mappings became %zu", before, count_mappings());
    }
}

CASE(site_that_turns_bad_is_banned)
{
    size_t size = chosen_size(), cut = 0;
    for (size_t done = 0; done < 8 * WARMING_BYTES; done += size) {
        char *block = filled(size, 1);
        if (done < WARMING_BYTES)
            free(block);
        else
            cut += is_in_ring(block) ? size : 0;
    }
    check(cut && cut <= 4 * BERTH_BYTES, "%zu KiB of lasting blocks were cut", cut / KIB);
}

static pthread_barrier_t barrier;

static void *work_and_wait(void *unused)
{
    char *block = ring_block(100 * KIB);
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    must(block[0] == 1 && block[100 * KIB - 1] == 1);
    free(block);
    free(ring_block(100 * KIB));
    return unused;
}

CASE(idle_threads_lose_their_chunks)
{
    pthread_t threads[3];
    must(!pthread_barrier_init(&barrier, NULL, COUNT(threads) + 1));
    size_t before = status_bytes("RssAnon:");
    for (size_t i = 0; i < COUNT(threads); i++)
        threads[i] = start(work_and_wait, NULL);
    pthread_barrier_wait(&barrier);
    malloc_trim(0);
    size_t kept = status_bytes("RssAnon:") - before;
    check(kept < COUNT(threads) * MIB, "idle threads keep %zu KiB", kept / KIB);
    pthread_barrier_wait(&barrier);
    for (size_t i = 0; i < COUNT(threads); i++)
        join(threads[i]);
}

static void *leave_survivors(void *list)
{
    enum { SIZE = 4000, KEPT = MIB / SIZE };
    for (size_t i = 0; i < WARMING_BYTES / SIZE; i++) {
        void **block = filled(SIZE, 1);
        if (i + KEPT < WARMING_BYTES / SIZE) {
            free(block);
        } else {
            *block = list;
            list = block;
        }
    }
    return list;
}

CASE(survivors_give_their_pages_back_unasked)
{
    void **list = NULL;
    for (int i = 0; i < 64; i++)
        list = join(start(leave_survivors, list));
    must(is_in_ring(list) && status_bytes("RssAnon:") > 48 * MIB);
    for (void **next; list; list = next) {
        next = *list;
        free(list);
    }
    await(status_bytes("RssAnon:") < 32 * MIB, nap(10));
}

CASE(realloc_alone_brings_audits)
{
    void *block = NULL;
    for (int i = 0; i < 200000; i++)
        must(block = realloc(block, i % 2 ? 100 : 20000));
    check(status_bytes("VmSize:") < GIB, "%zu MiB are mapped", status_bytes("VmSize:") / MIB);
}

static void map_too_much(int signal)
{
    (void)signal;
    int saved_errno = errno;
    opaque(mmap(NULL, 1024 * GIB, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    errno = saved_errno;
}

/* The refusal makes room, under a malloc that it has interrupted. */
CASE(mapping_refused_in_a_handler)
{
    need(!setrlimit(RLIMIT_AS, &(struct rlimit){256 * GIB, 256 * GIB}));
    signal(SIGALRM, map_too_much);
    ualarm(2000, 2000);
    use_scratch(24, 8 * WARMING_BYTES);
    must(stats().bytes_retired);
}

static void *keep_turning(void *unused)
{
    while (!finished)
        use_scratch(100 * KIB, WARMING_BYTES);
    return unused;
}

static void expect_clean_slate(void)
{
    malloc_trim(0);
    check(status_bytes("RssAnon:") < 5 * MIB, "%zu KiB stay", status_bytes("RssAnon:") / KIB);
    free(ring_block(8000));
}

CASE(forks_beside_turning_rings)
{
    pthread_t threads[4];
    for (size_t i = 0; i < COUNT(threads); i++)
        threads[i] = start(keep_turning, NULL);
    for (int i = 0; i < 20; i++)
        reap(fork_to(expect_clean_slate), "the child");
    finished = true;
    for (size_t i = 0; i < COUNT(threads); i++)
        join(threads[i]);
}
