/* Guards outlast whatever the heap does with its pages, and correct use of a block meets none. */
#include "case.h"

#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

enum { COUNT = 4000 };
static char *blocks[COUNT];

static void use_every_size(void)
{
    for (size_t size = 0; size < 200000; size += 1 + size / 16) {
        size_t alignment = (size_t)16 << size % 11;
        char *zeroed = calloc(1, size + 1), *aligned = memalign(alignment, size);
        CHECK(holds(zeroed, 0, size + 1) && (uintptr_t)opaque(aligned) % alignment == 0);
        fill(aligned, 223, malloc_usable_size(aligned));
        fill(zeroed, 223, size + 1);
        for (size_t kept = size + 1, other = 3 * kept; other; other /= 2) {
            zeroed = realloc(zeroed, other);
            CHECK(holds(zeroed, 223, kept < other ? kept : other));
            fill(zeroed, 223, kept = other);
        }
        free(zeroed);
        free(aligned);
    }
    CHECK(markus_audit() == 0);
}

/* Spans are emptied, serve other sizes, and lose pages between the few blocks that stay. */
static void churn(void)
{
    for (size_t size = 48; size <= 512; size = size * 2 + 16) {
        for (int i = 0; i < COUNT; i++) {
            blocks[i] = calloc(1, size);
            CHECK(holds(blocks[i], 0, size));
            fill(blocks[i], 1, size);
        }
        for (int i = 0; i < COUNT; i++)
            if (i % 200 || size < 100) {
                free(blocks[i]);
                blocks[i] = NULL;
            }
        CHECK(markus_audit() == 0);
        malloc_trim(0);
    }
}

UNCHECKED static int peek(const char *at)
{
    return *(const volatile unsigned char *)at;
}

static void red_zones_outlast_pages(void)
{
    churn();
    for (size_t size = 48; size <= 512; size = size * 2 + 16)
        for (int i = 0; i < COUNT; i++) {
            char *block = i % 200 || size < 400 ? malloc(size) : blocks[i];
            for (size_t at = 0; at < size; at += 16) /* none is left of another size's */
                CHECK(peek(block + at) != 223);
            for (int distance = 0; distance < 64; distance += 7)
                CHECK(peek(block + size + distance) == 223 && peek(block - 1 - distance) == 223);
        }
}

static void tags_outlast_pages(void)
{
    churn();
    for (size_t size = 48; size <= 512; size = size * 2 + 16)
        for (int i = 0; i < COUNT; i++)
            fill(malloc(size), 2, size);
}

/* A pointer just past the end lies in a guard, and holds its block all the same. */
static void end_pointers_hold_blocks(void)
{
    for (int i = 0; i < 200; i++) {
        size_t size = i % 2 ? 16 * (size_t)i : 4096 * (size_t)i;
        char *block = malloc(size);
        blocks[i] = block + size;
        free(block);
    }
    CHECK(markus_audit() == 0);
    for (int i = 0; i < 200; i++)
        CHECK(markus_block_state(blocks[i] - (i ? 1 : 0)) == MARKUS_QUARANTINED);
}

static atomic_bool trimmed_enough;

static void *allocate_and_verify(void *owner)
{
    while (!trimmed_enough) {
        void *volatile *own[32];
        for (size_t i = 0; i < 32; i++)
            *(own[i] = malloc(16 + i % 4 * 100)) = owner;
        for (size_t i = 0; i < 32; i++) {
            CHECK(*own[i] == owner);
            free((void *)own[i]);
        }
    }
    return NULL;
}

/* A trim takes spans from threads that are off the processors, wherever in malloc they are. */
static void trims_beside_threads(void)
{
    pthread_t threads[4];
    for (size_t i = 0; i < 4; i++)
        CHECK(!pthread_create(&threads[i], NULL, allocate_and_verify, &threads[i]));
    for (int round = 0; round < 100; round++) {
        malloc_trim(0);
        usleep(500);
    }
    trimmed_enough = 1;
    for (size_t i = 0; i < 4; i++)
        CHECK(!pthread_join(threads[i], NULL));
}

UNCHECKED static void poke(char *at)
{
    *(volatile char *)at = 'A';
}

static void damage(ptrdiff_t offset)
{
    blocks[0] = malloc(48);
    poke(blocks[0] + offset);
    free(opaque(malloc(1000)));
    markus_audit();
}

static void unchecked_overflow(void)
{
    damage(48);
}

static void unchecked_underflow(void)
{
    damage(-1);
}

int main(int argc, char **argv)
{
    PART(use_every_size), PART(red_zones_outlast_pages), PART(tags_outlast_pages);
    PART(end_pointers_hold_blocks), PART(unchecked_overflow), PART(unchecked_underflow);
    PART(trims_beside_threads);
    return 2;
}
