#include "diagnose/holders.h"

#include "base/sys.h"
#include "diagnose/debug_heap.h"
#include "diagnose/images.h"
#include "diagnose/sites.h"
#include "diagnose/unwind.h"
#include "format/maps_parser.h"
#include "scan/kernel.h"
#include "world/stop.h"

#define PATIENCE_NS (3 * NS_PER_S)
enum { MOST_THREADS = 1024, PIECE_BYTES = 32 * KIB, DIRECT_BYTES = 2 * KIB };

struct search {
    struct finding *finding;
    struct frame frame;
    struct range ours;
    int memory; /* /proc/self/mem, which reports what would otherwise be a fault */
    uint64_t deadline_ns;
    struct finding_holder place; /* what is being read */
    size_t blocks_seen, thread_count;
    struct {
        uint32_t id;
        uintptr_t sp;
    } threads[MOST_THREADS];
};

/* How likely a pointer there is to be a variable, and not a leftover. */
static int worth_of(enum holder_kind kind)
{
    return kind == HOLDER_GLOBAL ? 3 : kind == HOLDER_HEAP ? 2 : kind == HOLDER_STACK;
}

static void add(struct finding *finding, const struct finding_holder *holder)
{
    size_t at = finding->holder_count;
    finding->holder_total++;
    for (; at && worth_of(finding->holders[at - 1].kind) < worth_of(holder->kind); at--)
        if (at < FINDING_HOLDERS)
            finding->holders[at] = finding->holders[at - 1];
    if (at < FINDING_HOLDERS)
        finding->holders[at] = *holder;
    finding->holder_count += finding->holder_count < FINDING_HOLDERS;
}

/* Returns false if that frame is glibc's, or is listed already. */
static bool name_frame(const struct search *search, struct finding_holder *holder)
{
    struct frame frame = search->frame, outer = frame;
    while (unwind_step(&outer) && outer.sp > frame.sp && outer.sp <= holder->at)
        frame = outer;
    if (outer.sp <= holder->at)
        return true;
    holder->trace.frames[holder->trace.depth++] = frame.pc;
    for (size_t i = 0; i < search->finding->holder_count; i++) {
        const struct finding_holder *other = &search->finding->holders[i];
        if (other->kind == HOLDER_STACK && other->trace.depth && other->trace.frames[0] == frame.pc)
            return false;
    }
    return !image_is_glibc(frame.pc - 1);
}

static COLD void take_pointer(struct search *search, uintptr_t at)
{
    struct finding_holder holder = search->place;
    struct image module;
    struct site_note sites = {0};
    holder.at = at;
    if (holder.kind == HOLDER_HEAP) {
        debug_heap_around(at, &sites);
        site_to_trace(site_numbered(sites.allocated), &holder.trace);
    } else if (image_around(at, &module)) {
        holder = (struct finding_holder){.kind = HOLDER_GLOBAL, .at = at};
    } else if (holder.trace.thread == search->threads[0].id && !name_frame(search, &holder)) {
        return;
    }
    if (!image_is_ours(at) && (at < search->ours.start || at >= search->ours.end))
        add(search->finding, &holder);
}

static void look_at(struct search *search, const uintptr_t *words, size_t size, uintptr_t at)
{
    for (size_t i = 0; i < size / sizeof *words; i++)
        if (unlikely((words[i] & ADDRESS_MASK) - search->finding->block <= search->finding->size))
            take_pointer(search, at + i * sizeof *words);
}

static void read_range(struct search *search, uintptr_t start, uintptr_t end)
{
    uintptr_t words[PIECE_BYTES / sizeof start];
    while (start < end && search->memory >= 0 && now_ns() < search->deadline_ns) {
        long got = sys(pread64, search->memory, words, min_size(end - start, sizeof words), start);
        if (got > 0)
            look_at(search, words, (size_t)got, start);
        start = got > 0 ? start + (size_t)got : align_up(start + 1, DIRECT_BYTES);
    }
}

static bool read_block(uintptr_t start, size_t size, void *context)
{
    struct search *search = context;
    search->place.block = start;
    search->place.size = size;
    /* A program protects only blocks that begin a page. */
    if (size <= DIRECT_BYTES && start % (2 * DIRECT_BYTES))
        look_at(search, (const uintptr_t *)start, size, start);
    else
        read_range(search, start, start + size);
    return ++search->blocks_seen % KIB || now_ns() < search->deadline_ns;
}

static void read_mapping(const struct mapping *mapping, void *context)
{
    struct search *search = context;
    uintptr_t start = mapping->start;
    if (!mapping->writable || mapping->shared || layout_overlaps_window(start, 1))
        return;
    search->place = (struct finding_holder){.kind = HOLDER_MAPPING};
    for (size_t i = 0; i < search->thread_count; i++) {
        uintptr_t sp = search->threads[i].sp;
        if (sp >= mapping->start && sp < mapping->end) {
            search->place =
                (struct finding_holder){HOLDER_STACK, .trace.thread = search->threads[i].id};
            start = align_down(max_size(sp - BELOW_SP_BYTES, mapping->start), sizeof sp);
            break;
        }
    }
    read_range(search, start, mapping->end);
}

static void note_threads(struct search *search)
{
    search->threads[0].id = search->finding->here.thread;
    search->threads[0].sp = search->frame.sp;
    search->thread_count = 1;
    struct thread_view view;
    for_each_thread (thread) {
        if (search->thread_count < MOST_THREADS && stop_view(thread, &view)) {
            search->threads[search->thread_count].id = (uint32_t)thread->id;
            search->threads[search->thread_count++].sp = view.stack_pointer;
        }
    }
}

void holders_find(struct finding *finding, struct frame frame, struct range ours)
{
    struct search search = {finding,
                            frame,
                            ours,
                            sys_open("/proc/thread-self/mem", O_RDONLY),
                            now_ns() + PATIENCE_NS,
                            .place.kind = HOLDER_HEAP};
    note_threads(&search);
    debug_heap_each_live(read_block, &search);
    search.deadline_ns = now_ns() + PATIENCE_NS;
    images_each_mapping(read_mapping, &search);
    finding->searched = search.memory >= 0 || finding->holder_total;
    if (search.memory >= 0)
        sys(close, search.memory);
}
