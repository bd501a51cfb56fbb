/* The addresses of the debugging heap. None is ever used twice.
 *
 * They are mapped a lap at a time. A private lap is ordinary memory. A shared lap is one more view
 * of an arena, so that blocks which lie in one page of memory can each have a page of addresses.
 * Locks: LOCK_STEP, except to look a lap up. */
#ifndef MARKUS_DIAGNOSE_LAPS_H
#define MARKUS_DIAGNOSE_LAPS_H

#include "os/pages.h"

enum { ARENAS = 8, PRIVATE = ARENAS, MOST_ARENA_PAGES = 1 << 21 };

enum page_state { PAGE_UNUSED, PAGE_LIVE, PAGE_FREED };

/* For each page of addresses: the block that starts in it. */
struct page {
    uint32_t allocated, freed; /* sites */
    uint64_t size : 48, offset : 12, state : 2, closed : 1;
};

struct lap {
    uintptr_t start;
    size_t pages;
    size_t users;  /* live blocks, and one while it is being filled */
    size_t blocks; /* that it has ever had */
    ptrdiff_t mappings;
    struct lap *next_retired;
    unsigned arena;
    bool forgotten; /* its pages' records have gone */
};

void laps_init(void);

/* With one user. NULL if the kernel refuses, or the addresses have run out. */
struct lap *lap_begin(unsigned arena, size_t pages, size_t alignment);

/* With its last user, a lap becomes inaccessible and gives up its memory. */
void lap_leave(struct lap *lap);

/* Makes the pages of a freed block fault. */
void lap_close(struct lap *lap, uintptr_t start, size_t size);

struct lap *lap_around(uintptr_t address);
struct lap *lap_after(const struct lap *lap); /* the first, for NULL */
struct page *page_of(uintptr_t address);
size_t laps_in_use(void);

/* fork does not copy shared memory, so these do. Without the first, the child makes its own copy,
 * which its parent may be changing. */
void laps_before_fork(void);
void laps_after_fork(bool in_child);

#endif
