#include "world/written.h"

#include "base/sys.h"
#include "os/pagemap.h"
#include "os/pages.h"
#include "os/proc.h"

#include <stdlib.h>
#include <string.h>

/* One query covers neighbours that only a guard page or so separates. */
#define NEAR_BYTES (64 * KIB)

/* An anonymous mapping this large is worth a query of its own, which is a quicker one. */
#define OWN_QUERY_BYTES (256 * KIB)

/* With no way to tell which pages exist, reading more than this would do the program real harm. */
#define MOST_BLIND_BYTES (64 * GIB)

enum { COUNTER_TRIALS = 4, MOST_DENSE_RANGES = 256 };

static _Atomic bool faults_are_served;

void written_note_userfaultfd(void)
{
    store_relaxed(&faults_are_served, true);
}

bool written_faults_are_served(void)
{
    return load_relaxed(&faults_are_served);
}

/* Returns the bytes about which the kernel would not say, all of which count as written. */
static size_t ask_about(int pagemap, enum page_query query, const range_set *asked,
                        range_set *found)
{
    LOCAL_RANGES(answer);
    size_t blind_bytes = 0, certain_bytes = 0;
    bool exact = query == PAGES_RESIDENT || query == PAGES_PRESENT;
    bool can_scan = asked->count && pagemap_can_scan(pagemap);
    for (size_t i = 0; i < asked->count; i++) {
        struct range near = asked->at[i];
        while (i + 1 < asked->count && asked->at[i + 1].start - near.end <= NEAR_BYTES)
            near.end = asked->at[++i].end;
        near = (struct range){align_down(near.start, page_bytes), align_up(near.end, page_bytes)};
        bool answered =
            (can_scan && !pagemap_scan(pagemap, query, near, &answer)) ||
            (!exact && pagemap >= 0 && !pagemap_read(pagemap, near, &answer, &certain_bytes)) ||
            (!exact && !pagemap_guess(near, &answer));
        if (!answered) {
            ranges_add(&answer, near.start, near.end);
            blind_bytes += near.end - near.start;
        }
    }
    ranges_intersect(&answer, asked);
    ranges_unite(found, &answer);
    return blind_bytes;
}

/* Where nearly every page exists, mincore is several times quicker than the pagemap. Takes what it
 * has answered for out of `ranges`. */
static void guess_dense(const struct memory *memory, range_set *ranges, range_set *found)
{
    LOCAL_RANGES(dense);
    LOCAL_RANGES(answer);
    ranges_copy(&dense, ranges);
    ranges_intersect(&dense, &memory->dense);
    if (!dense.count || dense.count > MOST_DENSE_RANGES)
        return;
    for_each (range, &dense)
        if (pagemap_guess(*range, &answer))
            return;
    ranges_unite(found, &answer);
    ranges_subtract(ranges, &dense);
}

const char *written_pages(const struct memory *memory, const range_set *ranges, range_set *found)
{
    LOCAL_RANGES(rest);
    ranges_copy(&rest, ranges);
    guess_dense(memory, &rest, found);
    LOCAL_RANGES(anonymous);
    for_each (mapping, &memory->anonymous)
        if (mapping->end - mapping->start >= OWN_QUERY_BYTES)
            ranges_add(&anonymous, mapping->start, mapping->end);
    ranges_intersect(&anonymous, &rest);
    ranges_subtract(&rest, &anonymous);

    size_t blind_bytes = ask_about(memory->pagemap, PAGES_EXISTING, &anonymous, found) +
                         ask_about(memory->pagemap, PAGES_OWN, &rest, found);
    if (blind_bytes && load_relaxed(&faults_are_served))
        return "the program has a userfaultfd, and /proc does not say which pages exist";
    if (blind_bytes > MOST_BLIND_BYTES + ranges_bytes(&memory->dense))
        return "the mappings are too large to read whole, and /proc does not say which pages exist";
    return found->failed ? ranges_out_of_memory : NULL;
}

void written_drop_missing(range_set *ranges)
{
    LOCAL_RANGES(readable);
    if (!load_relaxed(&faults_are_served))
        return;
    readable.failed |= pagemap_try_reading(ranges, &readable) != 0;
    ranges_intersect(ranges, &readable);
}

static size_t status_bytes(const char *text, const char *field)
{
    const char *found = strstr(text, field);
    return found ? strtoul(found + strlen(field), NULL, 10) * KIB : SIZE_MAX;
}

/* The bytes in the process's own pages, or SIZE_MAX if some are in swap or are hugetlb's. */
static size_t count_own_bytes(int status)
{
    char text[4 * KIB];
    long length = sys(pread64, status, text, sizeof text - 1, 0);
    text[length > 0 ? length : 0] = '\0';
    return status_bytes(text, "\nVmSwap:") || status_bytes(text, "\nHugetlbPages:")
               ? SIZE_MAX
               : status_bytes(text, "\nRssAnon:");
}

/* Some kernels fold the processors' shares of the count together only now and then. */
static bool count_is_exact(int status)
{
    static unsigned trials;
    static bool exact;
    if (exact || trials++ >= COUNTER_TRIALS)
        return exact;
    uintptr_t page = layout_scratch_page(SCRATCH_FOR_COUNTING);
    size_t before = count_own_bytes(status);
    if (pages_map(page, page_bytes, PAGES_FOR_METADATA))
        return false;
    *(volatile char *)page = 1;
    size_t during = count_own_bytes(status);
    pages_unmap(page, page_bytes);
    return exact = during == before + page_bytes && count_own_bytes(status) == before;
}

/* Telling a file's pages from our own takes a look at each, which the heap can do without. */
static bool find_resident(int pagemap, const range_set *places, range_set *found)
{
    struct range window = {regions[REGION_SPANS].start,
                           regions[REGION_SPANS].start + layout_window_bytes()};
    LOCAL_RANGES(anonymous);
    LOCAL_RANGES(rest);
    if (pagemap_finds_no_file(window))
        ranges_add(&anonymous, window.start, window.end);
    ranges_intersect(&anonymous, places);
    ranges_copy(&rest, places);
    ranges_subtract(&rest, &anonymous);
    return !ask_about(pagemap, PAGES_PRESENT, &anonymous, found) &&
           !ask_about(pagemap, PAGES_RESIDENT, &rest, found);
}

bool written_all_within(const struct memory *memory, const range_set *places, range_set *found)
{
    static struct refusals refusals;
    int status =
        pagemap_can_scan(memory->pagemap) ? proc_open("/proc/thread-self/status", &refusals) : -1;
    if (status < 0)
        return false;
    size_t count = count_is_exact(status) ? count_own_bytes(status) : SIZE_MAX;

    /* A second count catches a page that the kernel, or we, added or took away meanwhile. It is
     * nearly always one that the answer was written to, and the next try finds that there. */
    enum { MOST_TRIES = 3 };
    bool whole = false;
    for (size_t tries = 0, before = SIZE_MAX;
         count != SIZE_MAX && count != before && tries < MOST_TRIES; tries++) {
        vector_clear(found);
        whole = find_resident(memory->pagemap, places, found) && !found->failed &&
                ranges_bytes(found) == count;
        before = count;
        count = count_own_bytes(status);
        whole &= count == before;
    }
    sys(close, status);
    return whole;
}
