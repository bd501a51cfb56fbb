#include "runtime/globals.h"

#include "os/protections.h"
#include "runtime/masked_lock.h"

enum { FIRST_CAPACITY = 1024 };

struct entry {
    _Atomic uintptr_t start, end;
    const struct global_group *_Atomic group;
};

/* Sorted by address. Readers take no lock, so an array that has been outgrown stays mapped. */
static struct entry *_Atomic entries;
static _Atomic size_t count;
static size_t capacity;
static _Atomic unsigned version; /* odd during a change */
static _Atomic uintptr_t lowest = UINTPTR_MAX, highest;

/* The first entry that ends after `address`. */
static size_t search(const struct entry *sorted, size_t length, uintptr_t address)
{
    size_t first = 0;
    while (length) {
        size_t half = length / 2;
        bool beyond = load_relaxed(&sorted[first + half].end) <= address;
        first += beyond ? half + 1 : 0;
        length = beyond ? length - half - 1 : half;
    }
    return first;
}

static const struct global_group *look_up(uintptr_t address)
{
    size_t length = load_acquire(&count);
    const struct entry *sorted = load_acquire(&entries);
    size_t index = search(sorted, length, address);
    bool found = index < length && load_relaxed(&sorted[index].start) <= address;
    return found ? load_relaxed(&sorted[index].group) : NULL;
}

static const struct global_group *group_around(uintptr_t address)
{
    unsigned before = load_acquire(&version);
    const struct global_group *group = look_up(address);
    atomic_thread_fence(memory_order_acquire);
    if (likely(before % 2 == 0 && load_relaxed(&version) == before))
        return group;
    uint64_t signal_mask = masked_lock_acquire();
    group = look_up(address);
    masked_lock_release(signal_mask);
    return group;
}

static struct object global_number(const struct global_group *group, size_t index)
{
    if (index >= group->count)
        return (struct object){0};
    const struct global_extent *global = &group->globals[index];
    return (struct object){(uintptr_t)group->start + global->offset, global->size, true};
}

size_t globals_room(struct access access)
{
    bool near = access.address >= load_relaxed(&lowest) && access.address < load_relaxed(&highest);
    const struct global_group *group = near ? group_around(access.address) : NULL;
    if (!group)
        return UNGUARDED;
    size_t offset = access.address - (uintptr_t)group->start, index = 0;
    for (size_t length = group->count; length > 1; length -= length / 2)
        if (group->globals[index + length / 2].offset <= offset)
            index += length / 2;
    const struct global_extent *global = &group->globals[index];
    bool before_all = offset < global->offset;
    size_t room = before_all ? 0 : excess(global->offset + global->size, offset);
    if (likely(access.size <= room))
        return room;
    size_t above = before_all ? 0 : index + 1;
    trespass_report("global", global_number(group, above - 1), global_number(group, above), access);
}

static void copy_entry(struct entry *to, const struct entry *from)
{
    store_relaxed(&to->start, load_relaxed(&from->start));
    store_relaxed(&to->end, load_relaxed(&from->end));
    store_relaxed(&to->group, load_relaxed(&from->group));
}

static uint64_t begin_change(void)
{
    uint64_t signal_mask = masked_lock_acquire();
    store_relaxed(&version, load_relaxed(&version) | 1);
    atomic_thread_fence(memory_order_release);
    return signal_mask;
}

static void end_change(uint64_t signal_mask)
{
    store_release(&version, load_relaxed(&version) + 1);
    masked_lock_release(signal_mask);
}

static void paint(const struct global_group *group)
{
    for (size_t i = 0, from = 0; i <= group->count; i++) {
        struct global_extent next =
            i < group->count ? group->globals[i] : (struct global_extent){group->bytes, 0};
        memset(group->start + from, RED_ZONE_VALUE, next.offset - from);
        from = next.offset + next.size;
    }
}

static struct entry *make_room(size_t length)
{
    struct entry *old = load_relaxed(&entries);
    if (length < capacity)
        return old;
    size_t wider = max_size(2 * capacity, FIRST_CAPACITY);
    struct entry *sorted = table_memory(wider * sizeof *sorted);
    for (size_t i = 0; i < length; i++)
        copy_entry(&sorted[i], &old[i]);
    store_release(&entries, sorted);
    capacity = wider;
    return sorted;
}

static void insert(const struct global_group *group)
{
    uintptr_t start = (uintptr_t)group->start, end = start + group->bytes;
    size_t length = load_relaxed(&count);
    struct entry *sorted = make_room(length);
    size_t index = search(sorted, length, start);
    for (size_t i = length; i > index; i--)
        copy_entry(&sorted[i], &sorted[i - 1]);
    copy_entry(&sorted[index], &(struct entry){start, end, group});
    store_release(&count, length + 1);
    store_relaxed(&lowest, min_size(load_relaxed(&lowest), start));
    store_relaxed(&highest, max_size(load_relaxed(&highest), end));
}

EXPORT void markus_rt_add_globals(const struct global_group *first, const struct global_group *end)
{
    if (!protects(bounds))
        return;
    uint64_t signal_mask = begin_change();
    for (const struct global_group *group = first; group < end; group++) {
        if (group->unpainted)
            paint(group);
        insert(group);
    }
    end_change(signal_mask);
}

EXPORT void markus_rt_remove_globals(const struct global_group *first,
                                     const struct global_group *end)
{
    if (!protects(bounds))
        return;
    uint64_t signal_mask = begin_change();
    struct entry *sorted = load_relaxed(&entries);
    size_t kept = 0;
    for (size_t i = 0; i < load_relaxed(&count); i++) {
        const struct global_group *group = load_relaxed(&sorted[i].group);
        if (group < first || group >= end)
            copy_entry(&sorted[kept++], &sorted[i]);
    }
    store_release(&count, kept);
    end_change(signal_mask);
}
