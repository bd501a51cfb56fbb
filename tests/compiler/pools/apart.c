/* In each scenario, two contexts must never share an address. */
#include "victims.h"

#include <malloc.h>
#include <pthread.h>
#include <semaphore.h>
#include <setjmp.h>
#include <unistd.h>

#define TWO_SITES(name, bytes, call)           \
    static void name(void)                     \
    {                                          \
        EXPECT_APART(bytes, call, call, free); \
    }

static const char *volatile text = "a string that is about as long as the other blocks here";
static void *(*volatile allocator)(size_t) = malloc;

static inline void *aligned(size_t alignment, size_t size)
{
    void *block;
    return posix_memalign(&block, alignment, size) ? NULL : block;
}

static inline void *formatted(void)
{
    char *block;
    return asprintf(&block, "%s", text) < 0 ? NULL : block;
}

NOINLINE static void *tiny(void)
{
    return allocator(1);
}

TWO_SITES(by_malloc, SIZE, malloc(SIZE))
TWO_SITES(by_calloc, SIZE, calloc(1, SIZE))
TWO_SITES(by_realloc, SIZE, realloc(tiny(), SIZE))
TWO_SITES(by_reallocarray, SIZE, reallocarray(tiny(), 2, SIZE / 2))
TWO_SITES(by_aligned_alloc, 64, aligned_alloc(64, 64))
TWO_SITES(by_memalign, SIZE, memalign(128, SIZE))
TWO_SITES(by_posix_memalign, SIZE, aligned(32, SIZE))
TWO_SITES(by_valloc, 4096, valloc(4096))
TWO_SITES(by_strdup, SIZE, strdup(text))
TWO_SITES(by_asprintf, SIZE, formatted())
TWO_SITES(by_pointer, SIZE, allocator(SIZE))
TWO_SITES(pointer_free, SIZE, markus_malloc_noscan(SIZE))
TWO_SITES(of_pages, 20000, malloc(20000))
TWO_SITES(large, LARGE, malloc(LARGE))
TWO_SITES(unmapped, 2 << 20, memset(allocator(2 << 20), 1, 64))

/* The heap would let an emptied span serve another size. */
static void other_size(void)
{
    expect_victims(900);
    for (int i = 0; i < victims; i++)
        held[i] = malloc(900);
    hide_and_free(free);
    for (int i = 0; i < 20000; i++)
        if (lay_on_victim(malloc(200), free))
            exit(SHARED);
}

/* The pages of blocks that die young move on, and an audit later clears their addresses. */
static void retired(void)
{
    expect_victims(SIZE);
    victim_bytes = 4000;
    for (volatile int i = 0; i < 10 * victims; i++) {
        void *block = allocator(4000);
        hidden[i / 10] = ~place_of(block);
        free(block);
    }
    markus_audit();
    for (volatile int i = 0; i < 20 * victims; i++)
        if (lay_on_victim(allocator(4000), keep))
            exit(SHARED);
}

/* realloc would grow a block into the free addresses that follow it. */
static void growth_in_place(void)
{
    char *volatile grower = malloc(LARGE);
    expect_victims(LARGE);
    for (int i = 0; i < victims; i++)
        held[i] = malloc(LARGE);
    hide_and_free(free);
    grower = realloc(grower, 10 * LARGE);
    for (int i = 0; i < victims; i++)
        if (~hidden[i] - place_of(grower) < 10 * LARGE)
            exit(SHARED);
}

/* The optimiser would fuse the two calls. */
NOINLINE static void *from_branch(int which)
{
    void *block;
    if (which) /* NOLINT(bugprone-branch-clone) */
        block = malloc(SIZE);
    else
        block = malloc(SIZE);
    return block;
}

static void two_arms(void)
{
    expect_victims(SIZE);
    for (volatile int i = 0; i < CHURN_FACTOR * victims; i++) {
        void *block = from_branch(i < victims);
        if (i < victims)
            held[i] = block;
        else if (lay_on_victim(block, free))
            exit(SHARED);
        if (i == victims - 1)
            hide_and_free(free);
    }
}

#define WRAPPER(name, inner)                \
    NOINLINE static void *name(size_t size) \
    {                                       \
        void *block = inner(size);          \
        after_call = __LINE__;              \
        return block;                       \
    }
WRAPPER(wrapper0, malloc)
WRAPPER(wrapper1, wrapper0)
static void *(*volatile hook)(size_t) = wrapper1;
WRAPPER(wrapper2, hook)
WRAPPER(wrapper3, wrapper2)
WRAPPER(wrapper4, wrapper3)
WRAPPER(wrapper5, wrapper4)
WRAPPER(wrapper6, wrapper5)
WRAPPER(wrapper7, wrapper6)
WRAPPER(wrapper8, wrapper7)
TWO_SITES(deep_wrappers, SIZE, wrapper8(SIZE))

NOINLINE static void *tail_calling(size_t size)
{
    return allocator(size);
}
TWO_SITES(tail_call, SIZE, tail_calling(SIZE))

NOINLINE static void *recurse(int depth)
{
    void *block = depth ? recurse(depth - 1) : malloc(SIZE);
    after_call = depth;
    return block;
}
TWO_SITES(above_recursion, SIZE, recurse(40))

static jmp_buf landing;

NOINLINE static void jump_back(void)
{
    free(allocator(1));
    longjmp(landing, 1);
}

NOINLINE static void *after_jump(void)
{
    if (!setjmp(landing))
        jump_back();
    return allocator(SIZE);
}
TWO_SITES(across_longjmp, SIZE, after_jump())

static sem_t filled;

static void *fill_or_churn(void *churns)
{
    for (volatile int i = 0; i < (churns ? CHURN_FACTOR * victims : victims); i++) {
        void *block = malloc(SIZE);
        if (!churns)
            held[i] = block;
        else if (!i)
            hide_and_free(free);
        else if (lay_on_victim(block, free))
            exit(SHARED);
    }
    sem_post(&filled);
    while (!churns)
        pause();
    return NULL;
}

/* Both are alive, and make the very same calls. */
static void two_threads(void)
{
    pthread_t first, second;
    expect_victims(SIZE);
    sem_init(&filled, 0, 0);
    if (pthread_create(&first, NULL, fill_or_churn, NULL))
        abort();
    while (sem_wait(&filled))
        continue;
    if (pthread_create(&second, NULL, fill_or_churn, &first) || pthread_join(second, NULL))
        abort();
}

/* clang-format off */
#define ALL(X) \
    X(by_malloc) X(by_calloc) X(by_realloc) X(by_reallocarray) X(by_aligned_alloc) \
    X(by_memalign) X(by_posix_memalign) X(by_valloc) X(by_strdup) X(by_asprintf) X(by_pointer) \
    X(pointer_free) X(of_pages) X(large) X(unmapped) X(other_size) X(growth_in_place) \
    X(two_arms) X(deep_wrappers) X(tail_call) X(above_recursion) X(across_longjmp) \
    X(two_threads) X(retired)
/* clang-format on */
SCENARIOS_MAIN(ALL)
