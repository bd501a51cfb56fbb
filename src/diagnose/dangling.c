#include "diagnose/dangling.h"

#include "audit/audit.h"
#include "base/options.h"
#include "base/report.h"
#include "base/sys.h"
#include "diagnose/closed.h"
#include "diagnose/identity.h"
#include "diagnose/images.h"
#include "diagnose/sites.h"
#include "harden/checks.h"
#include "harden/notes.h"
#include "os/aside.h"
#include "os/output.h"
#include "os/process.h"
#include "os/ranges.h"
#include "world/stop.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>

/* In place of a site's number. */
#define SITE_OURS UINT32_MAX

/* One pointer to a freed block. */
struct sighting {
    uintptr_t block, holder; /* the first is the start of the heap's block */
};

struct stack {
    pid_t thread;
    uintptr_t live_from;
    struct range registers, vectors, mapping;
};

struct holder {
    enum holder_kind kind;
    unsigned worth; /* how likely it is to be a variable and not a leftover; 0 for certainly not */
    uintptr_t at;
    pid_t thread;
    struct placed block;
};

/* Set while this thread's audit is the last one: where its own frames end. */
static THREAD_LOCAL uintptr_t exiting_stack;

/* Guarded by LOCK_AUDIT. */
static VECTOR(struct sighting) sightings;
static VECTOR(struct stack) stacks;
static range_set file_data;
static struct writer out;
static int out_fd;
static long out_error;
enum { OUT_BYTES = 4 * PATH_MAX, MOST_LINE_BYTES = 2 * PATH_MAX };

static void note_stacks(void)
{
    if (aside_origin())
        vector_push(&stacks, {.thread = sys_gettid(), .live_from = exiting_stack});
    struct thread_view view;
    for_each_thread (thread)
        if (stop_view(thread, &view))
            vector_push(&stacks, {.thread = thread->id,
                                  .live_from = view.stack_pointer,
                                  .registers = view.registers,
                                  .vectors = view.vectors});
}

void dangling_note(uintptr_t address, uintptr_t holder)
{
    if (!exiting_stack)
        return;
    if (!stacks.count)
        note_stacks();
    vector_push(&sightings, {heap_block_around(address).start, holder});
}

void dangling_overlook(const void *block)
{
    if (!checks.sites || checks.debug)
        return;
    struct placed placed = placed_around((uintptr_t)block);
    note_of_sites(&placed)->allocated = SITE_OURS;
}

static void flush(void)
{
    long error = sys_write_all(out_fd, out.text, out.used);
    out_error = out_error ? out_error : error;
    out.used = 0;
}

static struct writer *next_line(void)
{
    if (out.used > OUT_BYTES - MOST_LINE_BYTES)
        flush();
    return &out;
}

static bool is_in(struct range range, uintptr_t address)
{
    return address >= range.start && address < range.end;
}

static void take_mapping(const struct mapping *mapping, void *end_of_file)
{
    struct range range = {mapping->start, mapping->end};
    if (mapping->path && !mapping->offset)
        writer_put(next_line(), "module %" PRIxPTR " %" PRIxPTR " 0 %s\n", range.start, range.end,
                   mapping->path);

    /* .bss follows a module's last file mapping. */
    if (mapping->path || range.start == *(uintptr_t *)end_of_file)
        ranges_add(&file_data, range.start, range.end);
    *(uintptr_t *)end_of_file = mapping->path ? range.end : 0;
    for_each (stack, &stacks)
        if (is_in(range, stack->live_from - 1) && !layout_overlaps_blocks(range.start, 1))
            stack->mapping = range;
}

static struct holder identify(uintptr_t at)
{
    enum { LEFTOVER, IN_MAPPING, IN_REGISTER, ON_STACK, IN_HEAP, IN_GLOBAL };
    for_each (stack, &stacks)
        if (is_in(stack->registers, at) || is_in(stack->vectors, at))
            return (struct holder){HOLDER_REGISTER, IN_REGISTER, .thread = stack->thread};
    struct placed block = placed_around(at);
    if (block.around.start) {
        bool in_use = block.around.state == SLOT_LIVE && at - block.start < block.size;
        return (struct holder){HOLDER_HEAP, in_use ? IN_HEAP : LEFTOVER, at, .block = block};
    }
    for_each (stack, &stacks)
        if (is_in(stack->mapping, at))
            return (struct holder){HOLDER_STACK, at >= stack->live_from ? ON_STACK : LEFTOVER, at,
                                   .thread = stack->thread};

    /* This is a guess. The reader knows the modules' bounds, and tells the two apart. */
    bool global = ranges_overlap(&file_data, at, at + 1);
    return (struct holder){HOLDER_MAPPING, global ? IN_GLOBAL : IN_MAPPING, .at = at};
}

static void put_block(struct placed block, const struct holder *holder)
{
    struct held_block held = {block.start, block.size,
                              .holder = {holder->kind, holder->at, holder->block.start,
                                         holder->block.size, .trace.thread = holder->thread}};
    site_to_trace(site_numbered(note_of_sites(&block)->allocated), &held.allocated);
    site_to_trace(site_numbered(note_of_sites(&block)->freed), &held.freed);
    if (holder->kind == HOLDER_HEAP)
        site_to_trace(site_numbered(note_of_sites(&holder->block)->allocated), &held.holder.trace);
    held_write_record(next_line(), &held);
}

/* Of the pointers to a block, the record gets the most telling, and of those the lowest. */
static void put_blocks(void)
{
    sort_by_address(sightings.at, sightings.count, sizeof *sightings.at);
    for (size_t next = 0; next < sightings.count;) {
        uintptr_t block = sightings.at[next].block;
        struct holder best = {0};
        for (; next < sightings.count && sightings.at[next].block == block; next++) {
            struct holder holder = identify(sightings.at[next].holder);
            if (holder.worth > best.worth || (holder.worth == best.worth && holder.at < best.at))
                best = holder;
        }
        struct placed freed = placed_around(block);
        if (best.worth && note_of_sites(&freed)->allocated != SITE_OURS)
            put_block(freed, &best);
    }
}

static long write_file(void)
{
    if (!out.text)
        out = (struct writer){arena_allocate(&audit_arena, OUT_BYTES), .size = OUT_BYTES};
    if (!out.text || sightings.failed || stacks.failed)
        return -ENOMEM;
    out_fd = output_open(option_text(OPT_dangling_file), O_TRUNC);
    if (out_fd < 0)
        return out_fd;
    const char *name = identity_name();
    out_error = 0;
    writer_put(next_line(), DANGLING_MAGIC " %d\nprocess %d %.*s\n", DANGLING_VERSION, process_id(),
               (int)min_size(strcspn(name, "\n"), NAME_MAX), name);
    images_each_mapping(take_mapping, &(uintptr_t){0});
    struct finding_module closed;
    for (size_t next = 0; closed_next(&next, &closed);)
        writer_put(next_line(), "module %" PRIx64 " %" PRIx64 " 0 %s\n", closed.start, closed.end,
                   closed.path);
    put_blocks();
    writer_put(next_line(), "end\n");
    flush();
    sys(close, out_fd);
    return out_error;
}

void dangling_audit_ends(bool finished)
{
    long error = exiting_stack && finished ? write_file() : 0;
    if (error)
        report("cannot write dangling_file %s: %s", option_text(OPT_dangling_file),
               report_error_name(error));
    vector_clear(&sightings);
    vector_clear(&stacks);
    vector_clear(&file_data);
}

void dangling_record(uintptr_t stack)
{
    static _Atomic pid_t recorded_by;
    audit_notice_fork(false);
    if (process_is_borrowed() || atomic_exchange(&recorded_by, process_id()) == process_id())
        return;
    exiting_stack = stack;
    if (!audit_now(false))
        report("cannot write dangling_file %s: the last audit did not finish",
               option_text(OPT_dangling_file));
    exiting_stack = 0;
}
