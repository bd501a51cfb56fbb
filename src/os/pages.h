/* Pages of anonymous, private memory. Addresses and sizes are multiples of the page size. Nothing
 * here maps over memory that is not ours, and every failure leaves the pages as they were unless
 * the function says otherwise. */
#ifndef MARKUS_OS_PAGES_H
#define MARKUS_OS_PAGES_H

#include "base/lock.h"

#define HUGE_PAGE_BYTES (2 * MIB)

INTERNAL size_t page_bytes;

/* Serves a range that is other memory, as the span zone is with tags. Set before the heap exists.
 */
struct pages_stand_in {
    uintptr_t start;
    size_t bytes;
    long (*map)(uintptr_t start, size_t size);
    bool (*unmap)(uintptr_t start, size_t size);
    bool (*discard)(uintptr_t start, size_t size);
    void (*make_huge)(uintptr_t start);
    uintptr_t (*where_to_touch)(uintptr_t address);
};
INTERNAL struct pages_stand_in pages_stand_in;

enum pages_use {
    PAGES_FOR_BLOCKS,   /* counted against the overcommit limit, as glibc's are */
    PAGES_FOR_METADATA, /* sparse, and so not counted */
    PAGES_READ_ONLY,
};

/* Maps fresh pages at `start`. Returns 0, -EEXIST if something is there, or another -errno. */
long pages_map(uintptr_t start, size_t size, enum pages_use use);
bool pages_unmap(uintptr_t start, size_t size);

/* Like pages_map, but they are inaccessible. */
long pages_reserve(uintptr_t start, size_t size);

/* A process has 65,530 mappings, and at the limit even one that would merge is refused. So we hold
 * a few in reserve at `start`, and give them up when the kernel says ENOMEM. `in_use` is how many
 * the process was last seen to have. */
void pages_review_mappings(uintptr_t start, size_t in_use);

/* Replaces our own pages with fresh ones, which also forgets protections, locks and advice. */
bool pages_renew(uintptr_t start, size_t size);

/* Gives the pages back to the kernel. They read as zero afterwards. Fails on locked pages. */
bool pages_discard(uintptr_t start, size_t size);

/* The same by a new mapping, which can join its neighbours and is not counted as committed. */
bool pages_vacate(uintptr_t start, size_t size);

/* Sets the lowest bit of a byte for each page that is resident. False if the kernel cannot be
 * asked. */
bool pages_list_present(uintptr_t start, size_t count, uint8_t *present);
bool pages_are_never_swapped(void);

/* Hints that fault pages in ahead of use. pages_populate_huge takes one aligned huge page, and
 * returns whether the fault took as long as clearing one does. */
void pages_populate(uintptr_t start, size_t size);
bool pages_populate_huge(uintptr_t start);

/* Keeps a kernel that uses huge pages unasked from filling in what is not used. */
void pages_keep_small(uintptr_t start, size_t size);

/* Moves the pages of `from` onto the zeroed pages of `to`, leaving `from` mapped and empty.
 * After a failure both are still mapped, and each page's contents are in one of the two. */
bool pages_move(uintptr_t from, uintptr_t to, size_t size);
bool pages_can_move(void);

/* A call that changes pages or mappings. No zone's lock is held around one, but by a survey or a
 * fork, which hold LOCK_MAPPING too. */
#define sys_pages(...) \
    (invariant(!lock_held(LOCK_ZONE) || lock_held(LOCK_MAPPING)), sys(__VA_ARGS__))

#endif
