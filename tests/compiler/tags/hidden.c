/* Pointers that no audit can see, so that their blocks are reused and only a tag can tell. */
#include "table.h"

#include <malloc.h>
#include <markus.h>

#define DISGUISE 0xa5a5a5a5a5a5a5a5u
enum { GRANULE = 16, TAG_SHIFT = 36 };
typedef uintptr_t disguised;

static NOINLINE disguised allocate(size_t size)
{
    return (uintptr_t)filled(size, 1) ^ DISGUISE;
}

static NOINLINE void release(disguised block)
{
    free((void *)(block ^ DISGUISE));
}

static NOINLINE void scrub_stack(void)
{
    char below[64 * KIB];
    explicit_bzero(below, sizeof below);
}

static bool same_slot(disguised a, disguised b)
{
    return (uint32_t)a == (uint32_t)b;
}

/* Frees the block, and returns the next owner of its slot. For 0, any block but the first. */
static NOINLINE disguised next_owner(disguised block, size_t size)
{
    if (block)
        release(block);
    scrub_stack();
    for (size_t spent = 0; spent < 256 * MIB; spent += size) {
        disguised other = allocate(size);
        if (block ? same_slot(other, block) : spent > 0)
            return other;
        release(other);
    }
    fail("the slot was never reused");
}

static NOINLINE void write_to(disguised block)
{
    *(volatile char *)(block ^ DISGUISE) = 1;
}

static NOINLINE void grow(disguised block)
{
    opaque(realloc((void *)(block ^ DISGUISE), 1000));
}

static NOINLINE bool is_reported(void (*misuse)(disguised), disguised block)
{
    pid_t child = fork();
    if (child == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        misuse(block);
        _exit(0);
    }
    int status = wait_status(child);
    check(!status || WTERMSIG(status) == SIGABRT, "the child ended with wait status %#x", status);
    return status;
}

static void misuse_after_one_new_owner(void (*misuse)(disguised))
{
    /* One call makes both, or pools would keep them apart. */
    disguised stale = 0, current = 0;
    for (volatile int i = 0; i < 2; i++)
        current = next_owner(stale = current, 56);
    misuse(stale);
}

CASE(write_after_one_new_owner)
{
    misuse_after_one_new_owner(write_to);
}

CASE(free_after_one_new_owner)
{
    misuse_after_one_new_owner(release);
}

CASE(realloc_after_one_new_owner)
{
    misuse_after_one_new_owner(grow);
}

CASE(write_after_the_pages_have_gone)
{
    static disguised blocks[100000];
    for (size_t i = 0; i < COUNT(blocks); i++)
        blocks[i] = allocate(100);
    for (size_t i = 0; i < COUNT(blocks); i++)
        release(blocks[i]);
    malloc_trim(0);
    write_to(blocks[COUNT(blocks) / 2]);
}

CASE(write_to_a_large_block_after_many_others)
{
    disguised stale = allocate(100000);
    release(stale);
    for (int i = 0; i < 500; i++) {
        release(allocate(100000));
        markus_audit();
    }
    for (int i = 0; i < 100; i++)
        allocate(100000);
    write_to(stale);
}

/* Prints how many of the writes were reported, each made eight owners later. */
CASE(detection_rate)
{
    enum { LAG = 8 };
    disguised owners[LAG], current = allocate(1000);
    long reported = 0, trials = atol(case_argument);
    for (long i = 0; i < trials + LAG; i++) {
        if (i >= LAG)
            reported += is_reported(write_to, owners[i % LAG]);
        owners[i % LAG] = current;
        current = next_owner(current, 1000);
    }
    printf("%ld\n", reported);
}

/* Through changes of size class, and with the pages and their shadow given back in between. */
CASE(no_block_gets_the_tag_of_its_last_owner)
{
    static const size_t sizes[] = {40, 40, 40, 1000, 24, 20000, 200, 200, 8, 3000, 40, 500};
    static disguised blocks[8 * MIB / GRANULE];
    static uint8_t last_tags[256 * MIB / GRANULE]; /* plus one */
    size_t reused = 0;
    for (size_t phase = 0; phase < COUNT(sizes); phase++) {
        size_t size = sizes[phase], count = 8 * MIB / (size + GRANULE);
        for (size_t i = 0; i < count; i++) {
            uintptr_t first = ((blocks[i] = allocate(size)) ^ DISGUISE) / GRANULE;
            size_t granules = malloc_usable_size((void *)(first * GRANULE)) / GRANULE + 1;
            uint8_t tag = (first >> (TAG_SHIFT - 4)) % 16 + 1;
            for (size_t at = first; at < first + granules; at++) {
                uint8_t *last = &last_tags[at % COUNT(last_tags)];
                check(*last != tag, "a block of %zu bytes has the tag of the one before", size);
                reused += *last != 0;
                *last = tag;
            }
        }
        for (size_t i = 0; i < count; i++)
            release(blocks[i]);
        if (phase % 2)
            malloc_trim(0);
        else
            markus_audit();
    }
    check(reused > COUNT(blocks), "hardly any memory was reused");
}

CASE(large_addresses_come_round_again)
{
    uintptr_t lowest = UINTPTR_MAX, highest = 0;
    for (int i = 0; i < 2000; i++) {
        void *block = opaque(malloc((100 + i % 7 * 20) * MIB));
        must(block);
        uintptr_t page = (uintptr_t)block / PAGE;
        lowest = page < lowest ? page : lowest;
        highest = page > highest ? page : highest;
        free(block);
    }
    size_t gib = (highest - lowest) * PAGE / GIB;
    check(gib >= 60 && gib <= 100, "the blocks ranged over %zu GiB", gib);
}
