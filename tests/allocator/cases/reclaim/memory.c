/* The other half of the guarantee: what nothing points to does come back, and memory stays near
 * what the program holds. Never reusing anything would pass dangling/ and fail here. */
#include "lists.h"
#include "states.h"
#include "victims.h"

static void expect_at_most(const char *field, size_t limit_mib)
{
    size_t mib = status_bytes(field) / MIB;
    check(mib <= limit_mib, "%s %zu MiB, limit %zu", field, mib, limit_mib);
}

/* Free addresses without pages come after those with, so a spray need not get to the victims'. */
static bool any_victim_returns(void)
{
    if (spray())
        return true;
    for (size_t i = 0; markus_block_state && i < VICTIMS; i++)
        if (disguised[i] &&
            markus_block_state((void *)(disguised[i] ^ DISGUISE)) != MARKUS_QUARANTINED)
            return true;
    return false;
}

CASE(addresses_return)
{
    static word place[VICTIMS];
    for (size_t s = 0; victim_sizes[s] <= 4096; s++) {
        plant(place);
        free_victims();
        for (size_t i = 0; i < VICTIMS; i++) {
            place[i] = 0;
            if (victim_size(i) != victim_sizes[s])
                disguised[i] = 0;
        }
        check(any_victim_returns(), "no block of %zu bytes came back", victim_sizes[s]);
    }
}

CASE(held_blocks_return_once_pointers_go)
{
    static word place[VICTIMS];
    expect_held_in(place);
    for (size_t i = 0; i < VICTIMS; i++)
        place[i] = 0;
    check(any_victim_returns(), "no block came back after its pointer was cleared");
}

/* Freed lists are full of pointers to each other, and each leaves one dangling pointer. */
CASE(freed_lists)
{
    static struct node *volatile stale[200];
    for (size_t i = 0; i < COUNT(stale) / churn_divisor; i++)
        free_list(stale[i] = build_list(56, 4 * MIB));
    expect_at_most("VmHWM:", 48);
}

/* One survivor per 500 blocks must not pin the rest of its page. */
CASE(sparse_survivors)
{
    for (size_t i = 0; i < 20000000 / churn_divisor; i++) {
        void *block = filled(72, 1);
        if (i % 500)
            free(block);
    }
    expect_at_most("VmHWM:", 48);
}

/* Pages emptied in one size class serve the next. */
CASE(size_class_phases)
{
    static const size_t sizes[] = {40, 1000, 120, 3000, 248};
    for (size_t i = 0; i < COUNT(sizes); i++)
        free_list(build_list(sizes[i], 200 * MIB));
    expect_at_most("VmHWM:", 330);
}

CASE(pages_go_back_to_the_kernel)
{
    free_list(build_list(120, 400 * MIB));
    await(status_bytes("VmRSS:") <= 64 * MIB, nap(10));
}

CASE(large_blocks_with_dangling_pointers)
{
    static void *volatile stale[300];
    for (size_t i = 0; i < COUNT(stale) / churn_divisor; i++)
        free(stale[i] = filled(4 * MIB, 1));
    expect_at_most("VmHWM:", 48);
}

/* More than the 128 TiB that a process can address. */
CASE(address_space_returns)
{
    for (int i = 0; i < 40000; i++) {
        void *block = opaque(malloc(4 * GIB));
        check(block, "out of address space after %d blocks of 4 GiB", i);
        free(block);
    }
    expect_at_most("VmPTE:", 32);
}

static void *churn_alone(void *unused)
{
    for (size_t i = 0; i < 2000 / churn_divisor; i++)
        free_list(build_list(88, 64 * KIB));
    return unused;
}

static void keep_two_processors(void)
{
    cpu_set_t usable;
    must(sched_getaffinity(0, sizeof usable, &usable) == 0);
    for (int cpu = 0; CPU_COUNT(&usable) > 2; cpu++)
        CPU_CLR(cpu, &usable);
    must(sched_setaffinity(0, sizeof usable, &usable) == 0);
}

/* Only the threads that can run at once make a stop dearer, and so earn a larger quarantine. */
CASE(more_busy_threads_than_processors)
{
    keep_two_processors();
    pthread_t threads[8];
    for (size_t i = 0; i < COUNT(threads); i++)
        threads[i] = start(churn_alone, NULL);
    for (size_t i = 0; i < COUNT(threads); i++)
        join(threads[i]);
    expect_at_most("VmHWM:", 64); /* the quarantine alone, with four processors */
}

static sem_t full, drained;
static struct node *volatile handed_over;

static void *consume(void *unused)
{
    for (;;) {
        take(&full);
        free_list(handed_over);
        sem_post(&drained);
    }
    return unused;
}

CASE(freed_by_another_thread)
{
    must(sem_init(&full, 0, 0) == 0 && sem_init(&drained, 0, 0) == 0);
    start(consume, NULL);
    for (size_t i = 0; i < 500 / churn_divisor; i++) {
        handed_over = build_list(88, 2 * MIB);
        sem_post(&full);
        take(&drained);
    }
    expect_at_most("VmHWM:", 48);
}
