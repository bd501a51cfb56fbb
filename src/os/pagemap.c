#include "os/pagemap.h"

#include "base/sys.h"
#include "os/pages.h"
#include "os/proc.h"
#include "os/sandbox.h"

/* The kernel's interface, which older headers lack. */
struct scan_request {
    uint64_t size, flags, start, end, walk_end, runs, run_capacity, max_pages;
    uint64_t inverted, all_of, any_of, reported;
};
struct scan_run {
    uint64_t start, end, categories;
};
enum { SCAN_AND_ARM = 1 };
enum {
    IS_TRACKED = 1 << 0,
    IS_WRITTEN = 1 << 1,
    IS_FILE = 1 << 2,
    IS_PRESENT = 1 << 3,
    IS_SWAPPED = 1 << 4,
    IS_ZERO_PAGE = 1 << 5,
    IS_GUARD = 1 << 8, /* since Linux 6.15; such a page also counts as swapped */
    EXISTS = IS_PRESENT | IS_SWAPPED,
};

/* The bit above these says that the page is present. */
enum {
    ENTRY_IS_EXCLUSIVE = 56,
    ENTRY_IS_ARMED = 57,
    ENTRY_IS_GUARD = 58,
    ENTRY_IS_FILE = 61,
    ENTRY_IS_SWAPPED = 62,
};
enum { BATCH = 1024 };

int pagemap_open(void)
{
    /* /proc/self names the first thread, which has no memory once it has exited. */
    static struct refusals refusals;
    int fd = proc_open("/proc/thread-self/pagemap", &refusals);
    return fd == -ENOENT ? proc_open("/proc/self/pagemap", &refusals) : fd;
}

/* IS_GUARD, or 0 if the kernel would refuse it. */
static uint64_t guard_category(int fd)
{
    static _Atomic uint64_t known = UINT64_MAX;
    if (load_relaxed(&known) == UINT64_MAX) {
        struct scan_request nothing = {.size = sizeof nothing, .reported = IS_GUARD};
        store_relaxed(&known, sys(ioctl, fd, PAGEMAP_SCAN_IOCTL, &nothing) == 0 ? IS_GUARD : 0);
    }
    return load_relaxed(&known);
}

bool pagemap_can_scan(int fd)
{
    static _Atomic int answer; /* 0 until the kernel has given one */
    if (fd < 0 || !sandbox_allows(EXTRA_PAGEMAP_SCAN))
        return false;
    if (!load_relaxed(&answer)) {
        long error = sys(ioctl, fd, PAGEMAP_SCAN_IOCTL,
                         &(struct scan_request){.size = sizeof(struct scan_request)});
        store_relaxed(&answer, error ? -(error == -ENOTTY || error == -ENOSYS) : 1);
    }
    return load_relaxed(&answer) > 0;
}

long pagemap_scan(int fd, enum page_query query, struct range range, range_set *found)
{
    static const struct {
        uint8_t required, forbidden, any_of, flags;
    } filters[] = {
        [PAGES_EXISTING] = {0, IS_ZERO_PAGE, EXISTS, 0},
        [PAGES_OWN] = {0, IS_FILE | IS_ZERO_PAGE, EXISTS, 0},
        [PAGES_RESIDENT] = {IS_PRESENT, IS_FILE | IS_ZERO_PAGE, 0, 0},
        [PAGES_PRESENT] = {IS_PRESENT, IS_ZERO_PAGE, 0, 0},
        [PAGES_UNTRACKED] = {0, IS_TRACKED | IS_FILE | IS_ZERO_PAGE, EXISTS, 0},
        [PAGES_UNARMED] = {IS_WRITTEN, 0, 0, 0}, /* the kernel has a short path for just this */
        [PAGES_REARMED] = {IS_WRITTEN, 0, 0, SCAN_AND_ARM},
    };
    uint64_t forbidden =
        filters[query].forbidden | (filters[query].any_of ? guard_category(fd) : 0);
    struct scan_run runs[BATCH];
    struct scan_request request = {
        .size = sizeof request,
        .flags = filters[query].flags,
        .start = range.start,
        .end = range.end,
        .runs = (uintptr_t)runs,
        /* The kernel allocates and clears as many, which costs more than a short walk. */
        .run_capacity = min_size(COUNT(runs), (range.end - range.start) / page_bytes / 64 + 4),
        .inverted = forbidden,
        .all_of = filters[query].required | forbidden,
        .any_of = filters[query].any_of,
        .reported = filters[query].required | (filters[query].any_of & IS_PRESENT),
    };
    while (request.start < request.end) {
        long count = sys(ioctl, fd, PAGEMAP_SCAN_IOCTL, &request);
        if (count < 0)
            return count;
        for (const struct scan_run *run = runs; run < runs + count; run++) {
            /* Only the file tells a page in swap from what may be no page at all. */
            bool certain = !filters[query].any_of || (run->categories & IS_PRESENT) ||
                           query == PAGES_UNTRACKED;
            long error = certain ? 0
                                 : pagemap_read(fd, (struct range){run->start, run->end}, found,
                                                &(size_t){0});
            if (error)
                return error;
            if (certain)
                ranges_add(found, run->start, run->end);
        }
        if (request.walk_end <= request.start)
            return -EPROTO;
        request.start = request.walk_end;
    }
    return 0;
}

bool pagemap_finds_no_file(struct range range)
{
    enum { THERE_OR_NEXT = 0x10, OF_A_FILE = 0x20 };
    static struct refusals refusals;
    static bool is_unknown;
    struct {
        uint64_t size, flags, address, found_start, rest[9];
    } query = {.size = sizeof query, .flags = THERE_OR_NEXT | OF_A_FILE, .address = range.start};
    int fd = is_unknown ? -ENOTTY : proc_open("/proc/thread-self/maps", &refusals);
    if (fd < 0)
        return false;
    long error = sys(ioctl, fd, PROCMAP_QUERY_IOCTL, &query);
    sys(close, fd);
    is_unknown = error == -ENOTTY;
    return !error && query.found_start >= range.end;
}

/* How much memory one entry describes, or 0. An emulator may give the program larger pages than
 * the kernel's, or other addresses, so trust the file only if it shows this very stack. */
static size_t entry_bytes(int fd)
{
    static _Atomic size_t known;
    for (size_t bytes = page_bytes; !load_relaxed(&known) && bytes >= SMALLEST_PAGE_BYTES;
         bytes /= 2) {
        uint64_t entry = 0;
        sys(pread64, fd, &entry, sizeof entry, (uintptr_t)&entry / bytes * sizeof entry);
        if (entry >> ENTRY_IS_SWAPPED)
            store_relaxed(&known, bytes);
    }
    return load_relaxed(&known);
}

bool pagemap_has_smaller_pages(int fd)
{
    return page_bytes > SMALLEST_PAGE_BYTES && entry_bytes(fd) != page_bytes;
}

long pagemap_try_reading(const range_set *pages, range_set *found)
{
    static struct refusals refusals;
    if (!pages->count)
        return pages->failed ? -ENOMEM : 0;
    int fd = proc_open("/proc/thread-self/mem", &refusals);
    if (fd < 0)
        return fd;
    long got = 0;
    for_each (range, pages)
        for (uintptr_t at = range->start, end; at < range->end && (got >= 0 || got == -EIO);
             at = end) {
            end = min_size(align_down(at, page_bytes) + page_bytes, range->end);
            if ((got = sys(pread64, fd, &(char){0}, 1, at)) == 1)
                ranges_add(found, at, end);
        }
    sys(close, fd);
    return pages->failed ? -ENOMEM : got < 0 && got != -EIO ? got : 0;
}

/* A userfaultfd that arms a missing page leaves a mark, which looks just like an armed page in
 * swap. Reading there would wait for the program to serve the fault. */
static long add_without_marks(const range_set *armed, range_set *found)
{
    LOCAL_RANGES(possible);
    for_each (range, armed)
        if (pagemap_guess(*range, &possible))
            ranges_add(&possible, range->start, range->end);
    return armed->failed ? -ENOMEM : pagemap_try_reading(&possible, found);
}

long pagemap_read(int fd, struct range range, range_set *found, size_t *certain_bytes)
{
    uint64_t entries[4 * BATCH];
    size_t step = entry_bytes(fd);
    if (!step)
        return -EPROTO;
    LOCAL_RANGES(armed_and_absent);
    while (range.start < range.end) {
        size_t wanted = min_size((range.end - range.start) / step, COUNT(entries));
        long got = sys(pread64, fd, entries, wanted * sizeof *entries,
                       range.start / step * sizeof *entries);
        if (got < (long)sizeof *entries)
            return got < 0 ? got : -EIO;
        for (size_t i = 0; i < (size_t)got / sizeof *entries; i++, range.start += step) {
            uint64_t entry = entries[i];
            if (!(entry >> ENTRY_IS_SWAPPED) || (entry >> ENTRY_IS_FILE & 1) ||
                (entry >> ENTRY_IS_GUARD & 1))
                continue;
            bool doubtful = entry >> ENTRY_IS_SWAPPED == 1 && (entry >> ENTRY_IS_ARMED & 1);
            ranges_add(doubtful ? &armed_and_absent : found, align_down(range.start, page_bytes),
                       align_up(range.start + step, page_bytes));
            *certain_bytes += (entry >> ENTRY_IS_EXCLUSIVE & 1) * step;
        }
    }
    return add_without_marks(&armed_and_absent, found);
}

/* Asks about a page that nothing has touched. A kernel with smaller pages than ours answers for it
 * with several bytes. */
bool pagemap_can_guess(void)
{
    static _Atomic int answer; /* 0 until the kernel has given one */
    uintptr_t page = layout_scratch_page(SCRATCH_FOR_MINCORE);
    if (!load_relaxed(&answer) && !pages_map(page, page_bytes, PAGES_FOR_METADATA)) {
        uint8_t resident[64] = {1, UINT8_MAX};
        if (sys(mincore, page, page_bytes, resident) == 0)
            store_relaxed(&answer, resident[0] & 1 || resident[1] != UINT8_MAX ? -1 : 1);
        pages_unmap(page, page_bytes);
    }
    return load_relaxed(&answer) > 0;
}

long pagemap_guess(struct range range, range_set *found)
{
    uint8_t resident[32 * BATCH];
    if (!sandbox_allows(EXTRA_MINCORE))
        return -EPERM;
    if (!pagemap_can_guess())
        return -EPROTO;
    while (range.start < range.end) {
        size_t count = min_size((range.end - range.start) / page_bytes, sizeof resident);
        long error = sys(mincore, range.start, count * page_bytes, resident);
        if (error)
            return error;
        for (size_t i = 0; i < count; i++, range.start += page_bytes)
            if (resident[i] & 1)
                ranges_add(found, range.start, range.start + page_bytes);
    }
    return pages_are_never_swapped() ? 0 : -ENOTSUP;
}
