#include "diagnose/sites.h"

#include "base/lock.h"
#include "base/sys.h"
#include "diagnose/closed.h"
#include "diagnose/identity.h"
#include "diagnose/images.h"
#include "diagnose/unwind.h"
#include "os/layout.h"
#include "os/process.h"

#include <string.h>

/* A deeply recursive program has millions of different stacks. Past this, they are cut short. */
#define PLENTY_BYTES (256 * MIB)
enum { FRAMES_WHEN_PLENTY = 12, BUCKET_BITS = 20, MOST_GLIBC_FRAMES = 32 };

/* The region holds a hash table's buckets, and then its entries, each cut off after its last frame.
 * A site's number is the position of its entry, in words. Entries never move or change. */
struct entry {
    uint32_t next, hash;
    struct site site;
};
static _Atomic size_t used = sizeof(uint32_t) << BUCKET_BITS;

static uint32_t thread_id(void)
{
    static THREAD_LOCAL pid_t thread, process;
    if (unlikely(process != process_id())) {
        process = process_id();
        thread = sys_gettid();
    }
    return (uint32_t)thread;
}

void site_capture(struct site *site, const void *caller)
{
    struct frame frame = {0};
    frame_of_caller(&frame);
    unwind_seek(&frame, caller);
    uint32_t most = load_relaxed(&used) < PLENTY_BYTES ? DANGLING_FRAMES_MAX : FRAMES_WHEN_PLENTY;
    site->depth = unwind_list(frame, site->frames, most);
    site->thread = thread_id();
    site->thread_name[0] = '\0';
    site->era = closed_era();
}

uintptr_t site_program_stack(const void *caller)
{
    struct frame frame = {0};
    frame_of_caller(&frame);
    unwind_seek(&frame, caller);
    for (int i = 0; i < MOST_GLIBC_FRAMES && image_is_glibc(frame.pc - 1); i++)
        if (!unwind_step(&frame))
            break;
    return frame.sp;
}

static struct entry *entry_numbered(uint32_t number)
{
    return (struct entry *)(regions[REGION_STACK_TRACES].start + number * sizeof(uint64_t));
}

uint32_t site_number(const struct site *site)
{
    size_t bytes = offsetof(struct site, frames) + site->depth * sizeof *site->frames;
    size_t at = load_relaxed(&used);
    if (!lock_held(LOCK_AUDIT) || at / sizeof(uint64_t) >= INT32_MAX ||
        !region_grow(REGION_STACK_TRACES, at + sizeof(struct entry)))
        return 0;
    uint64_t hash = unwind_hash(site->era << 32 | site->thread, site->frames, site->depth);
    uint32_t *bucket =
        (uint32_t *)regions[REGION_STACK_TRACES].start + (hash >> (64 - BUCKET_BITS));
    for (uint32_t number = *bucket; number; number = entry_numbered(number)->next) {
        const struct entry *entry = entry_numbered(number);
        if (entry->hash == (uint32_t)hash &&
            !memcmp(&entry->site.thread, &site->thread, bytes - offsetof(struct site, thread)))
            return number;
    }
    uint32_t number = (uint32_t)(at / sizeof(uint64_t));
    struct entry *entry = entry_numbered(number);
    entry->next = *bucket;
    entry->hash = (uint32_t)hash;
    memcpy(&entry->site, site, bytes);
    identity_name_this_thread(entry->site.thread_name);
    store_release(&used, at + offsetof(struct entry, site) + bytes);
    return *bucket = number;
}

const struct site *site_numbered(uint32_t number)
{
    static const struct site unknown;
    bool known = number && number * sizeof(uint64_t) < load_acquire(&used);
    return known ? &entry_numbered(number)->site : &unknown;
}

void site_to_trace(const struct site *site, struct trace *trace)
{
    trace->thread = site->thread;
    trace->depth = (uint32_t)min_size(site->depth, DANGLING_FRAMES_MAX);
    memcpy(trace->thread_name, site->thread_name, THREAD_NAME_BYTES);
    for (size_t i = 0; i < trace->depth; i++)
        trace->frames[i] = closed_relocate(site->frames[i], site->era);
}
