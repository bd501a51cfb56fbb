#include "world/listing.h"

#include "base/sys.h"
#include "format/maps_parser.h"
#include "os/pagemap.h"
#include "os/pages.h"
#include "os/proc.h"
#include "os/sandbox.h"

#include <sys/mman.h>

/* Without PAGEMAP_SCAN, asking which pages exist costs by the address. smaps costs by the page and
 * the mapping, and is the cheaper way beside reservations of this much more than is in use. */
#define SPARSE_FROM_BYTES (64 * MIB)
#define RESERVED_PER_MAPPING (4 * MIB)
enum { SPARSE_SHARE = 16 };
#define SEARCH_BYTES (8 * MIB)

/* Where nothing says which pages exist, a mapping is cut into pieces for smaps to tell apart. */
#define LEAST_PIECE_BYTES (1 * MIB)
enum { FEWEST_PIECES = 4, MOST_PIECES = 512 };

struct reading {
    struct memory *memory;
    size_t large_bytes, own_bytes; /* of the large anonymous mappings; the second from smaps */
    range_set found;               /* the pages of sparse mappings */
    range_set half_empty;          /* not a set: neighbours may touch */
};

static range_set found_before;
static _Atomic bool dontfork_in_use;

void listing_open(struct memory *memory)
{
    memory->pagemap = sandbox_is_brokered() ? -EACCES : pagemap_open();
    memory->pagemap_refused = memory->pagemap < 0;
}

void listing_close(struct memory *memory)
{
    if (memory->pagemap >= 0)
        sys(close, memory->pagemap);
    memory->pagemap = -1;
}

void listing_note_dontfork(void)
{
    store_relaxed(&dontfork_in_use, true);
}

/* Looks where the pages were last time, and then inwards from both ends, until it has found as many
 * as smaps counts. Returns false if the kernel would not say. */
static bool search_sparse(int pagemap, const struct mapping *mapping, range_set *found)
{
    LOCAL_RANGES(rest);
    LOCAL_RANGES(likely);
    ranges_add(&rest, mapping->start, mapping->end);
    for_each (range, &found_before)
        ranges_add(&likely, align_down(range->start, SEARCH_BYTES),
                   align_up(range->end, SEARCH_BYTES));
    ranges_intersect(&likely, &rest);
    ranges_subtract(&rest, &likely);
    size_t certain = 0;
    for_each (range, &likely)
        if (pagemap_read(pagemap, *range, found, &certain))
            return false;
    for (bool top = false; certain < mapping->own_bytes && rest.count; top = !top) {
        struct range next = rest.at[top ? rest.count - 1 : 0];
        size_t size = min_size(next.end - next.start, SEARCH_BYTES);
        next = top ? (struct range){next.end - size, next.end}
                   : (struct range){next.start, next.start + size};
        if (pagemap_read(pagemap, next, found, &certain))
            return false;
        ranges_remove(&rest, next.start, next.end);
    }
    return !rest.failed && !likely.failed;
}

static void take_mapping(const struct mapping *mapping, void *context)
{
    struct reading *reading = context;
    struct memory *memory = reading->memory;
    size_t size = mapping->end - mapping->start;
    if (mapping->special || !(mapping->readable || mapping->writable))
        return;
    if (mapping->shared) {
        vector_push(&memory->shared, {mapping->start, mapping->end});
        return;
    }
    if (mapping->writable)
        ranges_add(&memory->writable, mapping->start, mapping->end);
    bool large = mapping->anonymous && size >= SPARSE_FROM_BYTES;
    reading->large_bytes += large ? size : 0;
    reading->own_bytes += large && mapping->counted ? mapping->own_bytes : 0;
    if (mapping->counted && !mapping->own_bytes)
        return;
    if (large && mapping->counted && mapping->own_bytes < size / SPARSE_SHARE &&
        memory->pagemap >= 0 && search_sparse(memory->pagemap, mapping, &reading->found))
        return;
    ranges_add(&memory->visible, mapping->start, mapping->end);
    if (!mapping->anonymous)
        return;
    vector_push(&memory->anonymous, {mapping->start, mapping->end});
    if (mapping->counted && mapping->own_bytes < size / 2 &&
        size >= FEWEST_PIECES * LEAST_PIECE_BYTES)
        vector_push(&reading->half_empty, {mapping->start, mapping->end});
}

/* Returns whether it came to the end. */
static bool parse(int fd, struct maps_parser *parser)
{
    if (fd < 0)
        return false;
    char text[16 * KIB];
    long got;
    while ((got = sys_read(fd, text, sizeof text)) > 0)
        maps_parser_feed(parser, text, (size_t)got);
    sys(close, fd);
    return maps_parser_finish(parser) && got == 0 && parser->mappings;
}

static bool read_file(const char *path, struct refusals *refusals, struct reading *reading)
{
    struct memory *memory = reading->memory;
    memory->visible.count = memory->anonymous.count = memory->writable.count = 0;
    memory->shared.count = reading->found.count = reading->large_bytes = reading->own_bytes = 0;
    struct maps_parser parser = {.found = take_mapping, .context = reading};
    bool whole = parse(proc_open(path, refusals), &parser);
    memory->mappings = parser.mappings ? parser.mappings : memory->mappings;
    return whole;
}

static void take_if_copied(const struct mapping *mapping, void *copied)
{
    if (mapping->copied)
        ranges_add(copied, mapping->start, mapping->end);
}

void listing_read_copied(range_set *copied)
{
    struct maps_parser parser = {.found = take_if_copied, .context = copied};
    copied->failed |= !parse(sys_open("/proc/self/smaps", O_RDONLY), &parser);
}

static void read_either(struct reading *reading, bool counted)
{
    /* /proc/self names the first thread, which has no mappings once it has exited. qemu-user makes
     * that listing up, and leaves mappings out if it also makes up the page size. */
    struct memory *memory = reading->memory;
    bool incomplete = memory->pagemap >= 0 && pagemap_has_smaller_pages(memory->pagemap);
    static struct refusals of_process[2], of_thread[2];
    memory->listed = (!incomplete && read_file(counted ? "/proc/self/smaps" : "/proc/self/maps",
                                               &of_process[counted], reading)) ||
                     (!sandbox_is_brokered() &&
                      read_file(counted ? "/proc/thread-self/smaps" : "/proc/thread-self/maps",
                                &of_thread[counted], reading));
}

/* The mark keeps neighbours from being one mapping. No fork can come while it is there. */
static void mark_every_other_piece(const range_set *mappings, int advice)
{
    for_each (mapping, mappings) {
        size_t piece = align_up((mapping->end - mapping->start) / MOST_PIECES, LEAST_PIECE_BYTES);
        for (uintptr_t at = mapping->start; at < mapping->end; at += 2 * piece)
            sys(madvise, at, min_size(piece, mapping->end - at), advice);
    }
}

void listing_read(struct memory *memory)
{
    static size_t own_bytes_before;
    struct reading reading = {.memory = memory};
    bool has_writable = false;
    read_either(&reading, memory->pagemap < 0);
    if (memory->listed && memory->pagemap >= 0 &&
        reading.large_bytes >
            SPARSE_SHARE * own_bytes_before + memory->mappings * RESERVED_PER_MAPPING &&
        !pagemap_can_scan(memory->pagemap)) {
        read_either(&reading, true);
        own_bytes_before = reading.own_bytes;
    }
    own_bytes_before -= own_bytes_before / SPARSE_SHARE; /* so that it is asked again in time */

    /* gVisor has no pagemap, calls every page resident, and gives memory to any that is read. */
    if (memory->listed && memory->pagemap < 0 && reading.half_empty.count &&
        !load_relaxed(&dontfork_in_use) && sandbox_allows_extras() && !pagemap_can_guess()) {
        LOCAL_RANGES(cut);
        cut = reading.half_empty;
        reading.half_empty = (range_set){0};
        size_t mappings = memory->mappings;
        mark_every_other_piece(&cut, MADV_DONTFORK);
        read_either(&reading, true);
        mark_every_other_piece(&cut, MADV_DOFORK);
        memory->mappings = mappings;
    }

    /* AppArmor's usual profiles allow only this file. It cannot tell which read-only mappings were
     * written, but adds the writable ones to what is remembered. */
    if (!memory->listed && memory->pagemap < 0 && !sandbox_is_brokered()) {
        read_either(&reading, false);
        has_writable = memory->listed;
        memory->listed = false;
    }
    ranges_unite(&memory->visible, &reading.found);
    ranges_release(&found_before);
    found_before = reading.found;
    ranges_release(&reading.half_empty);
    if (!memory->listed)
        memory->visible.count = memory->anonymous.count = 0;
    if (!memory->listed && !has_writable)
        memory->writable.count = memory->shared.count = 0;
}

void listing_release(struct memory *memory)
{
    range_set *sets[] = {&memory->visible, &memory->anonymous, &memory->writable, &memory->shared,
                         &memory->dense};
    for (size_t i = 0; i < COUNT(sets); i++)
        ranges_release(sets[i]);
}
