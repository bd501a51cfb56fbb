/* mremap takes only a single mapping, and tracking writes must not make it seem like several. */
#include "victims.h"

enum { PARTS = 3 };

static char *reserve(size_t size)
{
    char *start = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    must(start != MAP_FAILED);
    return start;
}

/* Commits a reservation by the MiB, with audits between. The first part is too little written to
 * be tracked, and a reserved MiB follows the last. */
static char *commit_in_parts(void)
{
    char *start = reserve((PARTS + 2) * MIB) + MIB;
    for (int i = 0; i < PARTS; i++) {
        must(mprotect(start + i * MIB, MIB, PROT_READ | PROT_WRITE) == 0);
        memset(start + i * MIB, 'a' + i, i ? MIB : PAGE);
        churn(64 * MIB);
    }
    return start;
}

static void expect_parts(const char *start, int parts)
{
    must(start != MAP_FAILED);
    for (int i = 0; i < parts; i++)
        check(holds(start + i * MIB, i ? MIB : PAGE, 'a' + i), "part %d was lost", i);
}

static bool is_mapped(void *page)
{
    return msync(page, PAGE, MS_ASYNC) == 0;
}

/* Adds one page that no audit has seen yet. */
static char *commit_beside_tracked(void)
{
    char *start = commit_in_parts();
    must(mprotect(start + PARTS * MIB, PAGE, PROT_READ | PROT_WRITE) == 0);
    start[PARTS * MIB] = 1;
    return start;
}

CASE(grows_in_place)
{
    char *start = commit_beside_tracked();
    size_t size = PARTS * MIB + PAGE;
    must(mremap(start, size, size + PAGE, 0) == MAP_FAILED && errno == ENOMEM);
    must(munmap(start + size, MIB - PAGE) == 0);
    errno = 0;
    must(mremap(start, size, (PARTS + 1) * MIB, 0) == start && errno == 0);
    expect_parts(start, PARTS);
    expect_held_in((word *)(start + size));
}

CASE(grows_by_moving)
{
    char *start = commit_beside_tracked();
    char *moved = mremap(start, PARTS * MIB + 1, 8 * MIB, MREMAP_MAYMOVE);
    expect_parts(moved, PARTS);
    must(!is_mapped(start) && !is_mapped(start + PARTS * MIB) && moved[PARTS * MIB] == 1);
    plant((word *)(moved + 7 * MIB));
    moved = (char *)syscall(SYS_mremap, moved, 8 * MIB, 64 * MIB, MREMAP_MAYMOVE);
    expect_parts(moved, PARTS);
    free_and_expect_no_reuse();
}

CASE(moves_to_a_given_address)
{
    for (int parts = PARTS; parts >= PARTS - 1; parts--) {
        char *start = commit_in_parts(), *target = reserve(PARTS * MIB);
        must(mremap(start, PARTS * MIB, parts * MIB, MREMAP_MAYMOVE | MREMAP_FIXED, target) ==
             target);
        expect_parts(target, parts);
        must(!is_mapped(start) && !is_mapped(start + PARTS * MIB - PAGE));
    }
}

CASE(refuses_a_range_with_a_hole)
{
    char *start = commit_in_parts(), *hole = start + PARTS * MIB;
    must(munmap(hole, PAGE) == 0);
    must(mremap(start, (PARTS + 1) * MIB, 8 * MIB, MREMAP_MAYMOVE) == MAP_FAILED);
    must(errno == EFAULT && !is_mapped(hole));
    expect_parts(start, PARTS);
}

/* The tracker acts on a listing that is out of date by then. */
CASE(grows_during_audits)
{
    const size_t step = 64 * KIB;
    for (int round = 0; round < 40; round++) {
        char *start = memset(map_anonymous(MIB, MAP_PRIVATE), 1, MIB);
        for (size_t size = MIB; size < 8 * MIB; size += step) {
            must((start = mremap(start, size, size + step, MREMAP_MAYMOVE)) != MAP_FAILED);
            memset(start + size, 1, step);
            churn(step);
        }
        must(holds(start, 8 * MIB, 1) && munmap(start, 8 * MIB) == 0);
    }
}
