/* Each function of the malloc family is served by markus, and does what glibc documents. */
#include "lists.h"
#include "table.h"
#include <malloc.h>
#include <markus.h>

void free_sized(void *block, size_t size);
void free_aligned_sized(void *block, size_t alignment, size_t size);
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);
void *__libc_memalign(size_t alignment, size_t size);
void *__libc_valloc(size_t size);
void *__libc_pvalloc(size_t size);
void __libc_free(void *block);

#define EACH_SIZE(size) for (size_t size = 1; size < 8 * MIB; size += size / 8 + 1)

static void *volatile block;

#define EXPECT_SERVED(allocation, release)                                                       \
    do {                                                                                         \
        block = (allocation);                                                                    \
        check(markus_block_state(block) == MARKUS_LIVE, "%s: not live", #allocation);            \
        check(malloc_usable_size(block) >= size, "%s: under %zu bytes", #allocation, size);      \
        check(holds(block, size, 0), "%s: old contents at %zu bytes", #allocation, size);        \
        memset(block, 0x5a, malloc_usable_size(block));                                          \
        release;                                                                                 \
        check(markus_block_state(block) == MARKUS_QUARANTINED, "%s: not quarantined", #release); \
    } while (0)

static void *by_posix_memalign(size_t size)
{
    void *aligned = NULL;
    must(posix_memalign(&aligned, 64, size) == 0);
    return aligned;
}

CASE(standard_names)
{
    EACH_SIZE (size) {
        EXPECT_SERVED(malloc(size), free(block));
        EXPECT_SERVED(calloc(size, 1), free_sized(block, size));
        EXPECT_SERVED(realloc(NULL, size), must(!realloc(block, 0)));
        EXPECT_SERVED(reallocarray(NULL, 1, size), free_sized(block, size));
        EXPECT_SERVED(aligned_alloc(256, size), free_aligned_sized(block, 256, size));
        EXPECT_SERVED(by_posix_memalign(size), free(block));
        EXPECT_SERVED(memalign(32, size), free(block));
        EXPECT_SERVED(valloc(size), free(block));
        EXPECT_SERVED(pvalloc(size), free(block));
    }
    free_sized(NULL, 5);
    free_aligned_sized(NULL, 16, 16);
}

CASE(glibc_names)
{
    EACH_SIZE (size) {
        EXPECT_SERVED(__libc_malloc(size), __libc_free(block));
        EXPECT_SERVED(__libc_calloc(1, size), free(block));
        EXPECT_SERVED(__libc_realloc(NULL, size), free(block));
        EXPECT_SERVED(__libc_memalign(128, size), free(block));
        EXPECT_SERVED(__libc_valloc(size), free(block));
        EXPECT_SERVED(__libc_pvalloc(size), free(block));
    }
}

CASE(glibc_allocates_from_markus)
{
    char *text;
    must(markus_block_state(strdup("copy")) == MARKUS_LIVE);
    must(asprintf(&text, "%d", 7) == 1 && markus_block_state(text) == MARKUS_LIVE);
    must(markus_block_state(fopen("/dev/null", "r")) == MARKUS_LIVE);
}

/* The end of the usable bytes still counts as a pointer to this block, not to the next. */
CASE(usable_size)
{
    must(malloc_usable_size(NULL) == 0);
    EACH_SIZE (size) {
        block = malloc(size);
        size_t usable = malloc_usable_size(block);
        size_t slack = size / 2 + (size > PAGE / 4 ? PAGE / 2 : 32);
        check(usable >= size && usable <= size + slack, "%zu for %zu", usable, size);
        void *volatile end = (char *)block + usable;
        free(block);
        block = NULL;
        must(markus_audit() == 0 && markus_block_state(end) == MARKUS_QUARANTINED);
    }
}

CASE(sized_free_follows_realloc)
{
    EACH_SIZE (size) {
        free_sized(realloc(filled(size, 1), size * 2), size * 2);
        free_sized(realloc(filled(size, 1), size / 3 + 1), size / 3 + 1);
        free_sized(realloc(filled(size, 1), 1), 1);
    }
    free_sized(opaque(malloc(0)), 0);
}

CASE(realloc_keeps_contents_and_shows_no_others)
{
    EACH_SIZE (size) {
        free(filled(size * 3, 0x5a));
        char *grown = realloc(filled(size, 1), size * 3);
        check(holds(grown, size, 1), "growing from %zu lost bytes", size);
        check(holds(grown + size, size * 2, 0), "growing from %zu showed old contents", size);
        block = realloc(grown, size / 2 + 1);
        check(holds(block, size / 2 + 1, 1), "shrinking to half of %zu lost bytes", size);
        free(block);
    }
}

CASE(odd_alignments)
{
    volatile size_t none = 0, odd = 48, huge = SIZE_MAX / 2 + 2;
    must((uintptr_t)memalign(odd, 10) % 64 == 0 && memalign(none, 10));
    errno = 0;
    must(!memalign(huge, 10) && errno == EINVAL);
    must(!aligned_alloc(huge - 1, 10));
}

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

CASE(mallinfo_counts_live_bytes)
{
    struct mallinfo2 before = mallinfo2();
    struct node *list = build_list(1000, 20 * MIB);
    size_t used = mallinfo2().uordblks - before.uordblks;
    check(used > 19 * MIB && used < 26 * MIB, "20 MiB of blocks count as %zu bytes", used);
    must((size_t)mallinfo().uordblks == mallinfo2().uordblks);
    must(mallinfo2().arena >= mallinfo2().uordblks);
    free_list(list);
    must(mallinfo2().uordblks < before.uordblks + MIB);
}

CASE(mallopt_is_accepted)
{
    must(mallopt(M_ARENA_MAX, 1) == 1 && mallopt(M_MMAP_THRESHOLD, 64 * KIB) == 1);
}

/* No audit is due, so only the call itself can give the memory back. */
CASE_WITH(malloc_trim, "floor=1G")
{
    free_list(build_list(200, 100 * MIB));
    must(status_bytes("VmRSS:") > 90 * MIB);
    must(malloc_trim(0) == 1);
    must(status_bytes("VmRSS:") < 24 * MIB);
}

static void *volatile hoard[4096];

static size_t fill_address_space(size_t size)
{
    size_t count = 0;
    while ((hoard[count] = malloc(size)))
        must(++count < COUNT(hoard));
    must(errno == ENOMEM);
    return count;
}

static NOINLINE void free_hoard(size_t count)
{
    while (count--) {
        free(hoard[count]);
        hoard[count] = NULL;
    }
}

/* No audit is ever due, so it is running out that must bring the freed blocks back. */
CASE_WITH(out_of_memory, "floor=1024G")
{
    if (!case_argument) {
        must(setrlimit(RLIMIT_AS, &(struct rlimit){512 * MIB, 512 * MIB}) == 0);
        exec_self("out_of_memory", "limited");
    }
    block = filled(5000, 'k');
    for (size_t size = 16 * MIB; size >= 200 * KIB; size /= 3) {
        size_t count = fill_address_space(size);
        check(count * size > 200 * MIB, "only %zu blocks of %zu bytes fit", count, size);
        errno = 0;
        must(!realloc(block, 64 * MIB) && errno == ENOMEM && holds(block, 5000, 'k'));
        free_hoard(count);
    }
    churn(GIB);
}

/* Even when it has nothing else to give. */
CASE_WITH(out_of_memory_releases_nothing_held, "floor=1024G")
{
    if (!case_argument) {
        must(setrlimit(RLIMIT_AS, &(struct rlimit){512 * MIB, 512 * MIB}) == 0);
        exec_self("out_of_memory_releases_nothing_held", "limited");
    }
    size_t count = fill_address_space(4 * MIB);
    for (size_t i = 0; i < count; i++)
        free(hoard[i]);
    for (int i = 0; i < 10; i++)
        opaque(malloc(4 * MIB));
    for (size_t i = 0; i < count; i++)
        must(markus_block_state(hoard[i]) == MARKUS_QUARANTINED);
}
