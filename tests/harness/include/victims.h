/* Freed blocks whose addresses the test remembers in disguise, so that the only visible pointer to
 * each is the one that a case plants. There are many, so that a stale copy left on the stack cannot
 * make a case pass by luck. */
#ifndef VICTIMS_H
#define VICTIMS_H

#include "table.h"

#define DISGUISE 0xa5a5a5a5a5a5a5a5u

enum { VICTIMS = 64, SPRAY_BATCH = 512, SPRAY_ROUNDS = 160 };
typedef volatile uintptr_t word;

static const size_t victim_sizes[] = {16, 48, 64, 200, 1024, 4096, 20000, 300000};
static word disguised[VICTIMS]; /* 0 for a victim that no longer counts */
static sem_t planted;

static inline size_t victim_size(size_t i)
{
    return victim_sizes[i % COUNT(victim_sizes)];
}

/* Allocates the victims, leaves a pointer to each in `place`, and frees nothing yet. */
static NOINLINE void plant(word *place)
{
    for (size_t i = 0; i < VICTIMS; i++) {
        place[i] = (uintptr_t)malloc(victim_size(i));
        disguised[i] = place[i] ^ DISGUISE;
    }
}

static NOINLINE void free_victims(void)
{
    for (size_t i = 0; i < VICTIMS; i++) {
        if (disguised[i])
            free((void *)(disguised[i] ^ DISGUISE));
    }
}

static NOINLINE void scrub_stack(void)
{
    char below[64 * KIB];
    explicit_bzero(below, sizeof below);
}

/* Negated addresses keep the comparison itself from putting a pointer in a register. */
static NOINLINE bool overlaps_victim(const void *block, size_t size)
{
    for (size_t i = 0; i < VICTIMS; i++) {
        uintptr_t negated = disguised[i] ^ ~DISGUISE;
        __asm__("" : "+r"(negated));
        intptr_t distance = (intptr_t)((uintptr_t)block + negated + 1);
#ifdef TAGGED /* A pointer of `markus cc --protect=tags` may reach a block by another alias. */
        distance = (intptr_t)((uintptr_t)distance << (64 - 36)) >> (64 - 36);
#endif
        if (disguised[i] && distance < (intptr_t)victim_size(i) && distance > -(intptr_t)size)
            return true;
    }
    return false;
}

/* Allocates and frees about 1.4 GB in the victims' sizes. Returns the size of the first block that
 * overlaps a victim, or 0. */
static NOINLINE size_t spray(void)
{
    static void *volatile batch[SPRAY_BATCH];
    scrub_stack();
    for (size_t turn = 0; turn < SPRAY_ROUNDS / churn_divisor * COUNT(victim_sizes); turn++) {
        size_t size = victim_size(turn);
        size_t count = size > 20000 ? 12 : size > 4096 ? 128 : SPRAY_BATCH;
        for (size_t i = 0; i < count; i++) {
            batch[i] = malloc(size);
            check(batch[i], "malloc(%zu) returned NULL", size);
            if (overlaps_victim(batch[i], size))
                return size;
            *(volatile char *)batch[i] = 1;
        }
        for (size_t i = 0; i < count; i++) {
            free(batch[i]);
            batch[i] = NULL;
        }
    }
    return 0;
}

static inline void expect_no_reuse(void)
{
    size_t size = spray();
    check(!size, "a freed block was reused while a pointer to it existed, by malloc(%zu)", size);
}

static inline void free_and_expect_no_reuse(void)
{
    free_victims();
    expect_no_reuse();
}

static inline void expect_held_in(word *place)
{
    plant(place);
    free_and_expect_no_reuse();
    must(place[0]); /* Keeps a place on the stack alive until now. */
}

/* `holder` plants the victims, posts `planted`, and never returns. */
static inline void expect_held_by(void *(*holder)(void *), void *arg)
{
    must(sem_init(&planted, 0, 0) == 0);
    start(holder, arg);
    take(&planted);
    free_and_expect_no_reuse();
}

/* Sleeps on a futex, which even the tightest sandbox allows. */
static inline void sleep_forever(void)
{
    sem_t never;
    must(sem_init(&never, 0, 0) == 0);
    take(&never);
}

static NOINLINE void *sleep_with_locals(void *unused)
{
    word locals[VICTIMS];
    plant(locals);
    sem_post(&planted);
    sleep_forever();
    must(locals[0]);
    return unused;
}

/* For a case that has just put the process into an awkward state: a new mapping and a new thread
 * still hold their pointers, and memory still comes back. */
static inline void expect_full_service(void)
{
    churn_bounded();
    expect_held_in((word *)map_anonymous(PAGE, MAP_PRIVATE));
    expect_held_by(sleep_with_locals, NULL);
}

#endif
