#include "diagnose/laps.h"

#include "base/report.h"
#include "base/sys.h"
#include "diagnose/unwind.h"
#include "os/guard.h"
#include "os/layout.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* Of the kernel's mappings, the program keeps a quarter. */
enum { USUAL_MOST_MAPPINGS = 65530, PROGRAM_SHARE = 4 };

/* The records of this many pages are kept after their laps have been retired. */
enum { MOST_PAGES_REMEMBERED = 16 << 20 };

static uintptr_t origin, top;
static _Atomic size_t lap_count;
static size_t unretired, pages_remembered;
static struct lap *oldest_retired, *newest_retired;
static bool marks_work[2]; /* in shared memory, and in private */
static ptrdiff_t spare_mappings;

/* An arena is known by a mapping of its first page, from which mremap makes views of any length. */
static struct {
    uintptr_t handle, copy;
    size_t pages;
} arenas[ARENAS];

static struct lap *all_laps(void)
{
    return (struct lap *)regions[REGION_DEBUG_LAPS].start;
}

struct page *page_of(uintptr_t address)
{
    return (struct page *)regions[REGION_DEBUG_PAGES].start +
           ((address - origin) >> lowest_bit(page_bytes));
}

static long map_anywhere(size_t size, int sharing)
{
    return sys(mmap, 0, size, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS | MAP_NORESERVE, -1,
               0);
}

/* An emulator may accept the advice and ignore it. */
static bool marks_work_in(int sharing)
{
    char byte;
    long page = map_anywhere(page_bytes, sharing);
    if (page < 0)
        return false;
    bool work = !sys(madvise, page, page_bytes, ADVICE_GUARD_INSTALL) &&
                !unwind_peek((uintptr_t)page, &byte, 1);
    sys(munmap, page, page_bytes);
    return work;
}

void laps_init(void)
{
    /* The first part is left to the usual heap. The page before the first lap has a record too. */
    const struct region *region = &regions[REGION_LARGE];
    origin = region->start + region->capacity / 8;
    top = origin + page_bytes;
    marks_work[false] = marks_work_in(MAP_SHARED);
    marks_work[true] = marks_work_in(MAP_PRIVATE);

    char text[32];
    sys_read_file("/proc/sys/vm/max_map_count", text, sizeof text);
    long most = *text ? strtol(text, NULL, 10) : USUAL_MOST_MAPPINGS;
    spare_mappings = most - most / PROGRAM_SHARE;
}

static uintptr_t new_arena(void)
{
    size_t size = MOST_ARENA_PAGES * page_bytes;
    long start = map_anywhere(size, MAP_SHARED);
    if (start < 0)
        return 0;
    sys(munmap, (uintptr_t)start + page_bytes, size - page_bytes);
    return (uintptr_t)start;
}

/* At `start`, or anywhere if that is 0. Returns 0 on failure. */
static uintptr_t view(uintptr_t handle, size_t pages, uintptr_t start)
{
    long result = handle ? sys(mremap, handle, 0, pages * page_bytes,
                               MREMAP_MAYMOVE | (start ? MREMAP_FIXED : 0), start)
                         : -ENOMEM;
    return result < 0 ? 0 : (uintptr_t)result;
}

static bool map_lap(unsigned arena, uintptr_t start, size_t pages)
{
    if (arena == PRIVATE) {
        if (pages_map(start, pages * page_bytes, PAGES_FOR_BLOCKS))
            return false;
        sys(madvise, start, pages * page_bytes, MADV_NOHUGEPAGE);
        return true;
    }
    if (!arenas[arena].handle)
        arenas[arena].handle = new_arena();
    if (!view(arenas[arena].handle, pages, start))
        return false;
    arenas[arena].pages = max_size(arenas[arena].pages, pages);
    return true;
}

struct lap *lap_begin(unsigned arena, size_t pages, size_t alignment)
{
    const struct region *region = &regions[REGION_LARGE];
    uintptr_t start = align_up(top, alignment), end = start + pages * page_bytes;
    size_t count = load_relaxed(&lap_count);
    if (end >= region->start + region->capacity) {
        if (end - top < (top - origin))
            report_once("debug=1 has run out of addresses, as it never uses one twice");
        return NULL;
    }
    if (!region_grow(REGION_DEBUG_LAPS, (count + 1) * sizeof(struct lap)) ||
        !region_grow(REGION_DEBUG_PAGES,
                     (uintptr_t)(page_of(end) + 1) - regions[REGION_DEBUG_PAGES].start) ||
        !map_lap(arena, start, pages))
        return NULL;
    top = end;
    unretired++;
    spare_mappings -= 2;
    all_laps()[count] = (struct lap){start, pages, .users = 1, .mappings = 2, .arena = arena};
    store_release(&lap_count, count + 1);
    return &all_laps()[count];
}

/* The records of a few huge blocks take little memory, however many pages they have. */
static size_t weight_of(const struct lap *lap)
{
    return min_size(lap->pages, lap->blocks * (page_bytes / sizeof(struct page)));
}

static void forget_oldest(void)
{
    struct lap *lap = oldest_retired;
    uintptr_t from = align_up((uintptr_t)page_of(lap->start), page_bytes);
    uintptr_t to = align_down((uintptr_t)(page_of(lap->start) + lap->pages), page_bytes);
    lap->forgotten = true;
    if (from < to)
        pages_discard(from, to - from);
    pages_remembered -= weight_of(lap);
    oldest_retired = lap->next_retired;
}

static bool retire(struct lap *lap)
{
    if (sys(mmap, lap->start, lap->pages * page_bytes, PROT_NONE,
            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0) < 0)
        return false;
    unretired--;
    spare_mappings += lap->mappings;
    *(oldest_retired ? &newest_retired->next_retired : &oldest_retired) = lap;
    newest_retired = lap;
    pages_remembered += weight_of(lap);
    while (pages_remembered > MOST_PAGES_REMEMBERED)
        forget_oldest();
    return true;
}

void lap_leave(struct lap *lap)
{
    if (!--lap->users && !retire(lap))
        pages_discard(lap->start, lap->pages * page_bytes);
}

static bool mark(const struct lap *lap, uintptr_t start, size_t size)
{
    return marks_work[lap->arena == PRIVATE] && !sys(madvise, start, size, ADVICE_GUARD_INSTALL);
}

/* Where the kernel has no guard marks, each run of closed pages costs two mappings. */
static COLD bool protect(struct lap *lap, uintptr_t start, size_t size)
{
    ptrdiff_t cost = 2 - 2 * (page_of(start - 1)->closed + page_of(start + size)->closed);
    if (lap->arena == PRIVATE)
        pages_discard(start, size);
    if (cost > spare_mappings || sys(mprotect, start, size, PROT_NONE)) {
        report_once("debug=1 is short of mappings, and will miss the use of some freed blocks; "
                    "raise vm.max_map_count, or use Linux 6.15");
        return false;
    }
    lap->mappings += cost;
    spare_mappings -= cost;
    return true;
}

void lap_close(struct lap *lap, uintptr_t start, size_t size)
{
    if (lap->users == 1) /* the whole lap is about to go */
        return;
    if (likely(mark(lap, start, size)) || protect(lap, start, size))
        page_of(start)->closed = page_of(start + size - 1)->closed = true;
}

struct lap *lap_around(uintptr_t address)
{
    size_t low = 0;
    for (size_t high = load_acquire(&lap_count); low < high;) {
        size_t middle = (low + high) / 2;
        if (all_laps()[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    struct lap *lap = low ? &all_laps()[low - 1] : NULL;
    return lap && address - lap->start < lap->pages * page_bytes ? lap : NULL;
}

struct lap *lap_after(const struct lap *lap)
{
    size_t next = lap ? (size_t)(lap - all_laps()) + 1 : 0;
    return next < load_acquire(&lap_count) ? &all_laps()[next] : NULL;
}

size_t laps_in_use(void)
{
    return unretired;
}

static uintptr_t copy_of(uintptr_t handle, size_t pages)
{
    size_t size = pages * page_bytes;
    uintptr_t copy = new_arena(), from = view(handle, pages, 0), to = view(copy, pages, 0);
    if (from && to) {
        pages_populate(to, size);
        memcpy((void *)to, (const void *)from, size);
    } else if (copy) {
        sys(munmap, copy, page_bytes);
    }
    if (from)
        sys(munmap, from, size);
    if (to)
        sys(munmap, to, size);
    return from && to ? copy : 0;
}

void laps_before_fork(void)
{
    for (size_t i = 0; i < ARENAS; i++)
        if (arenas[i].pages && !arenas[i].copy)
            arenas[i].copy = copy_of(arenas[i].handle, arenas[i].pages);
}

static void move_to_copy(const struct lap *lap)
{
    if (!view(arenas[lap->arena].copy, lap->pages, lap->start))
        report_fatal("debug=1 cannot copy the heap for a new process");
    const struct page *pages = page_of(lap->start);
    for (size_t first = 0, end; first < lap->pages; first = end + 1) {
        for (end = first; end < lap->pages && pages[end].closed;)
            end++;
        uintptr_t start = lap->start + first * page_bytes;
        if (end > first && !mark(lap, start, (end - first) * page_bytes))
            sys(mprotect, start, (end - first) * page_bytes, PROT_NONE);
    }
}

void laps_after_fork(bool in_child)
{
    if (in_child) {
        laps_before_fork();
        for (const struct lap *lap = NULL; (lap = lap_after(lap));)
            if (lap->users && lap->arena != PRIVATE)
                move_to_copy(lap);
    }
    for (size_t i = 0; i < ARENAS; i++) {
        uintptr_t unwanted = in_child ? arenas[i].handle : arenas[i].copy;
        if (unwanted)
            sys(munmap, unwanted, page_bytes);
        if (in_child)
            arenas[i].handle = arenas[i].copy;
        arenas[i].copy = 0;
    }
}
