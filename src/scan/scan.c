#include "scan/scan.h"

#include "base/options.h"
#include "base/report.h"
#include "base/stats.h"
#include "base/sys.h"
#include "heap/chunk.h"
#include "heap/span.h"
#include "heap/strike.h"
#include "marker.h"
#include "os/faults.h"
#include "os/pages.h"
#include "os/protections.h"
#include "os/work.h"
#include "world/parking.h"

#include <sys/uio.h>

#define SLICE_BYTES (128 * KIB)
#define COPY_BYTES (64 * KIB)
enum { SLICES_PER_ROUND = 4096 };
#define STEP_BYTES (8 * MIB) /* of a round while the program runs */
#define COPY_COST_BYTES (16 * KIB)
#define SLICE_COST_BYTES (4 * KIB)
#define WORTH_SHARING_BYTES (4 * MIB)

/* Reading a dead slot costs less than a branch around it, unless it is long or most are dead. */
enum { SKIP_SLOTS_FROM_BYTES = 256, SKIP_SLOTS_BELOW_LIVE = 8 };

struct slice {
    uintptr_t start;
    uint32_t size;
    bool in_spans, any_pointer, unread;
};

/* One round of slices, which all markers see. */
static struct {
    struct slice *slices; /* in the arena, where no audit takes them for pointers */
    size_t count;
    struct shadow shadow;
    scan_kernel *kernel;
    bool stopped;
    OWN_LINE _Atomic size_t claimed;
} batch;

static _Atomic unsigned unguarded_readers;

/* One marker's progress through a slice. */
struct reader {
    struct slice *slice;
    uintptr_t from, to;
    bool copying;
    pid_t thread;
    size_t bytes_read;
};

static const struct kernel *choose_kernel(void)
{
    const struct kernel *wanted = &kernels[option(kernel)], *fastest = &kernels[KERNEL_COUNT - 1];
    if (wanted->scan && wanted->is_usable())
        return wanted;
    if (option(kernel) != KERNEL_AUTO)
        report_once("kernel=%s ignored: this processor cannot run it", wanted->name);
    while (!fastest->scan || !fastest->is_usable())
        fastest--;
    return fastest;
}

const char *scan_kernel_name(void)
{
    return choose_kernel()->name;
}

static NOINLINE void read_by_copy(struct reader *reader, uintptr_t start, uintptr_t end)
{
    scanned_word copy[COPY_BYTES / sizeof(scanned_word)];
    if (!reader->thread)
        reader->thread = sys_gettid();
    for (; start < end && !reader->slice->unread; start += sizeof copy) {
        size_t size = min_size(end - start, sizeof copy);
        struct iovec here = {copy, size}, there = {(void *)start, size};
        if (sys(process_vm_readv, reader->thread, &here, 1, &there, 1, 0) == (long)size)
            reader->slice->any_pointer |=
                batch.kernel(&batch.shadow, copy, size / sizeof *copy, start);
        else
            reader->slice->unread = true;
    }
}

static void read_words(struct reader *reader, uintptr_t start, uintptr_t end)
{
    start = max_size(start, reader->from);
    end = min_size(end, reader->to);
    if (start >= end)
        return;
    if (reader->copying)
        read_by_copy(reader, start, end);
    else
        reader->slice->any_pointer |= batch.kernel(&batch.shadow, (const scanned_word *)start,
                                                   (end - start) / sizeof(scanned_word), start);
    reader->bytes_read += end - start;
}

/* A freed block counts as live, unless it is a candidate or is yet to be read as one struck off. */
static uint64_t slots_to_read(struct span *span, unsigned group)
{
    /* In this order, a slot that is being freed shows in one of the two. */
    uint64_t slots = span_slots_in(span, group, SLOT_LIVE);
    atomic_thread_fence(memory_order_acquire);
    slots |= span_slots_in(span, group, SLOT_QUARANTINED) &
             ~(load_relaxed(&span_groups(span)[group].candidates) |
               load_relaxed(&span_groups(span)[group].unread));
    if (option(on_free) == ON_FREE_KEEP || span->slot_bytes >= SKIP_SLOTS_FROM_BYTES ||
        count_bits(slots) < SKIP_SLOTS_BELOW_LIVE)
        return slots;
    return slots_from_first_to_last(slots);
}

/* The groups of a span that overlap a range. */
static struct run groups_within(const struct span *span, uintptr_t start, uintptr_t end)
{
    size_t first = span_slot_of(span, max_size(start, span->start)) / GROUP_SLOTS;
    size_t last = span_slot_of(span, min_size(end, span->start + span->bytes) - 1) / GROUP_SLOTS;
    return (struct run){first, span_pool(span) == POOL_ORDINARY ? last - first + 1 : 0};
}

/* What is read in the stop cannot change, and need not be read again when it is struck off. */
static void note_read(const struct reader *reader, struct span *span, size_t group, uint64_t slots)
{
    _Atomic uint64_t *unread = &span_groups(span)[group].unread;
    if (batch.stopped && (load_relaxed(unread) & slots) &&
        span_slot_start(span, group * GROUP_SLOTS + lowest_bit(slots)) >= reader->from &&
        span_slot_start(span, group * GROUP_SLOTS + floor_log2(slots) + 1) <= reader->to)
        store_relaxed(unread, load_relaxed(unread) & ~slots);
}

static void read_spans(struct reader *reader)
{
    struct range pending = {0};
    for_each_span (span, reader->from, reader->to) {
        struct run groups = groups_within(span, reader->from, reader->to);
        for (size_t group = groups.first; group < groups.first + groups.count; group++) {
            uint64_t slots = slots_to_read(span, (unsigned)group);
            note_read(reader, span, group, slots);
            for (struct run run; take_run(&slots, &run);) {
                uintptr_t start = span_slot_start(span, group * GROUP_SLOTS + run.first);
                if (start != pending.end) {
                    read_words(reader, pending.start, pending.end);
                    pending.start = start;
                }
                pending.end = start + run.count * span->slot_bytes;
            }
        }
    }
    read_words(reader, pending.start, pending.end);
}

static void read_rest_of_slice(void *context)
{
    struct reader *reader = context;
    if (reader->slice->in_spans)
        read_spans(reader);
    else
        read_words(reader, reader->from, reader->to);
}

/* A kernel reads ahead of what it has reported, so a fault spoils the page before it too. After the
 * first one we go page by page. */
static void read_while_stopped(struct reader *reader)
{
    uintptr_t fault, start = reader->from, end = reader->to;
    if (faults_try(read_rest_of_slice, reader, &fault))
        return;
    reader->slice->unread = true;
    for (reader->from = start; reader->from < end; reader->from = reader->to) {
        reader->to = min_size(align_down(reader->from, page_bytes) + page_bytes, end);
        if (faults_try(read_rest_of_slice, reader, &fault))
            reader->slice->unread = false;
        else if (align_down(fault, page_bytes) != align_down(reader->from, page_bytes))
            report_fatal("internal error: fault at %p during an audit", (void *)fault);
    }
}

static void read_while_running(struct reader *reader)
{
    reader->copying = !reader->slice->in_spans || atomic_load(&heap_tampered_with);
    read_rest_of_slice(reader);
}

void scan_note_tampering(uintptr_t start, size_t size)
{
    enum { NAP_NS = 20000, MOST_NAPS = 100000 }; /* a forked child may inherit a count */
    static _Atomic bool drained;
    if (berths_overlap(start, size))
        atomic_store(&chunks_tampered_with, true);
    if (load_acquire(&drained))
        return;
    atomic_store(&heap_tampered_with, true);
    for (int naps = 0; naps < MOST_NAPS && atomic_load(&unguarded_readers); naps++)
        sys_nap(NAP_NS);
    store_release(&drained, true);
}

/* The markers know nothing of the helpers, which have no `job`, so their own count is a bound. */
static bool claim(struct marker_job *job, size_t *index)
{
    return (!job || marker_claim(job, index)) &&
           (*index = atomic_fetch_add(&batch.claimed, 1)) < batch.count;
}

static void read_claimed_slices(struct marker_job *job, void *unused)
{
    (void)unused;
    struct fault_rights rights = batch.stopped ? faults_enter() : (struct fault_rights){0};
    struct reader reader = {0};
    bool unguarded = !batch.stopped && !atomic_load(&heap_tampered_with);
    if (unguarded)
        atomic_fetch_add(&unguarded_readers, 1);
    for (size_t index; claim(job, &index);) {
        struct slice slice = batch.slices[index]; /* a copy, since neighbours share a cache line */
        reader.slice = &slice;
        reader.from = slice.start;
        reader.to = slice.start + slice.size;
        (batch.stopped ? read_while_stopped : read_while_running)(&reader);
        batch.slices[index] = slice;
    }
    if (unguarded)
        atomic_fetch_sub(&unguarded_readers, 1);
    stat_add(bytes_scanned, reader.bytes_read);
    if (batch.stopped)
        faults_leave(rights);
}

static void help(void)
{
    read_claimed_slices(NULL, NULL);
}

static void run_batch(const struct scan *scan, bool alone)
{
    batch.shadow = strike_shadow(!scan->wrap_kernel && !protects(tags));
    unsigned threads = scan->threads + (scan->waiters && load_relaxed(scan->waiters));
    bool helped = scan->helpers && !alone;
    atomic_store(&batch.claimed, 0);
    if (helped)
        parking_offer(help, scan->helpers);
    marker_run(read_claimed_slices, NULL, batch.count, alone ? 1 : threads);
    if (helped)
        parking_withdraw();
    for (const struct slice *slice = batch.slices; slice < batch.slices + batch.count; slice++) {
        if (slice->unread)
            ranges_add(scan->unread, slice->start, slice->start + slice->size);
        else if (scan->pointer_free && !slice->any_pointer && slice->size == SLICE_BYTES)
            ranges_add(scan->pointer_free, slice->start, slice->start + slice->size);
    }
    batch.count = 0;
}

/* Cuts the first piece off `range` that lies wholly inside or wholly outside the spans. */
static struct slice cut_slice(const range_set *spans, struct range *range)
{
    uintptr_t start = range->start;
    uintptr_t end = min_size(range->end, align_down(start, SLICE_BYTES) + SLICE_BYTES);
    size_t next = ranges_find(spans, start);
    bool inside = next < spans->count && spans->at[next].start <= start;
    if (next < spans->count)
        end = min_size(end, inside ? spans->at[next].end : spans->at[next].start);
    range->start = end;
    return (struct slice){.start = start, .size = (uint32_t)(end - start), .in_spans = inside};
}

static bool read_all(const struct scan *scan, const range_set *ranges, bool alone)
{
    size_t bytes = 0;
    for_each (whole, ranges)
        for (struct range rest = *whole; rest.start < rest.end;) {
            batch.slices[batch.count++] = cut_slice(scan->spans, &rest);
            bytes += batch.slices[batch.count - 1].size + COPY_COST_BYTES;
            if (batch.count < SLICES_PER_ROUND && (scan->stopped || bytes < STEP_BYTES))
                continue;
            bytes = 0;
            run_batch(scan, alone);
            if (!scan->stopped && !work_step())
                return false;
        }
    if (batch.count)
        run_batch(scan, alone);
    return true;
}

bool scan_ranges(const struct scan *scan, const range_set *ranges)
{
    if (!batch.slices)
        batch.slices = arena_allocate(&audit_arena, SLICES_PER_ROUND * sizeof *batch.slices);
    if (!batch.slices || ranges->failed || scan->spans->failed)
        return false;
    uint64_t began = now_ns();
    scan_kernel *kernel = choose_kernel()->scan;
    batch.kernel = scan->wrap_kernel ? scan->wrap_kernel(kernel) : kernel;
    if (protects(tags))
        batch.kernel = kernel_untagging(batch.kernel);
    batch.stopped = scan->stopped;
    batch.count = 0; /* a child may have been copied during a scan */
    bool complete = read_all(scan, ranges, false);

    LOCAL_RANGES(reached);
    for (strike_take_reached(&reached, scan->stopped, scan->keep_written);
         complete && reached.count && !reached.failed;
         strike_take_reached(&reached, scan->stopped, scan->keep_written)) {
        size_t bytes = ranges_bytes(&reached);
        if (scan->absent && bytes >= SLICE_BYTES)
            ranges_subtract(&reached, scan->absent);
        complete = read_all(scan, &reached,
                            bytes + reached.count * SLICE_COST_BYTES < WORTH_SHARING_BYTES);
    }
    stat_add(scan_us, (now_ns() - began) / NS_PER_US);
    return complete && !reached.failed;
}
