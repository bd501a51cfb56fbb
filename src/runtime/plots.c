#include "runtime/plots.h"

#include "base/options.h"
#include "base/stats.h"
#include "heap/backing.h"
#include "heap/pool.h"
#include "os/arena.h"
#include "os/pages.h"
#include "os/work.h"

#define LEAST_PLOT_BYTES ((size_t)256)
enum { GROWTH_SHARE = 4 };

/* A plot is idle once it has stayed empty while the program allocated about as much as lies between
 * two audits. Sooner, and pools that take turns would keep faulting each other's pages out. */
#define LEAST_IDLE_AFTER_BYTES (4 * MIB)
enum { IDLE_AFTER_HEAP_SHARE = 4 };

/* A search of a pool is worth its time once audits have released this share of its size. */
enum { SEARCHED_AFTER_SHARE = 16 };

/* So many plots are looked at for each unit by which the heap grows. */
enum { VISITS_PER_UNIT = 4 };

/* Whoever changes a resting plot to loaded or purging has it to itself. */
enum plot_use { PLOT_RESTING, PLOT_BARE /* resting, without pages */, PLOT_LOADED, PLOT_PURGING };

struct plot {
    struct span *span;
    uint16_t first, beyond; /* slots */
    bool purgeable;
    _Atomic uint8_t use;
    _Atomic size_t empty_since; /* usage.allocated when it was found so, or 0 */
    struct plot *next;          /* of the pool */
    struct plot *next_in_queue;
    struct pool *pool;
    const struct context_table *table; /* tells its thread */
};

/* Guards the queue of purgeable plots that have pages. They are looked at in turn, for idle ones.
 */
struct lock plots_lock = LOCK_OF_RANK(LOCK_CACHES);
static struct plot *queue, **queue_end = &queue;
static size_t queue_length;

/* Locks: plots_lock, for these two. */
static void enqueue(struct plot *plot)
{
    plot->next_in_queue = NULL;
    *queue_end = plot;
    queue_end = &plot->next_in_queue;
    queue_length++;
}

static struct plot *dequeue(void)
{
    struct plot *plot = queue;
    if (!(queue = plot->next_in_queue))
        queue_end = &queue;
    queue_length--;
    return plot;
}

static void note_resident(struct plot *plot)
{
    lock_acquire(&plots_lock);
    enqueue(plot);
    lock_release(&plots_lock);
}

static size_t plot_bytes(const struct plot *plot)
{
    return (size_t)(plot->beyond - plot->first) * plot->span->slot_bytes;
}

/* Fences are mended for a whole span at once, which no other pool may be using. */
static bool is_purgeable(const struct plot *plot)
{
    uintptr_t start = span_slot_start(plot->span, plot->first);
    return fences ? (unsigned)(plot->beyond - plot->first) == span_usable_slots(plot->span)
                  : align_up(start, page_bytes) + page_bytes <= start + plot_bytes(plot);
}

/* The plot's slots in one group of its span. */
static uint64_t slots_of(const struct plot *plot, unsigned group)
{
    size_t start = (size_t)group * GROUP_SLOTS;
    size_t before = excess(plot->first, start), after = excess(start + GROUP_SLOTS, plot->beyond);
    return UINT64_MAX << before & UINT64_MAX >> after;
}

static bool has_group(const struct plot *plot, unsigned group)
{
    return group * GROUP_SLOTS < plot->beyond;
}

static bool is_empty(const struct plot *plot)
{
    for (unsigned group = plot->first / GROUP_SLOTS; has_group(plot, group); group++)
        if (slots_of(plot, group) & ~span_slots_in(plot->span, group, SLOT_FREE))
            return false;
    return true;
}

/* The first group from `group` on in which the plot has a free slot, or one that is not its. */
static unsigned find_free(const struct plot *plot, unsigned group)
{
    while (has_group(plot, group) &&
           !(slots_of(plot, group) & span_slots_in(plot->span, group, SLOT_FREE)))
        group++;
    return group;
}

static bool load(struct bin *bin, struct plot *plot, unsigned group)
{
    store_relaxed(&plot->empty_since, 0);
    for (; has_group(plot, group); group++)
        if (cache_load(bin, plot->span, group, slots_of(plot, group)))
            return true;
    return false;
}

static void unload(struct pool *pool)
{
    cache_unload(&pool->entry.bin);
    store_release(&pool->loaded->use, PLOT_RESTING);
    pool->loaded = NULL;
}

static bool change_use(struct plot *plot, uint8_t from, uint8_t to)
{
    return atomic_compare_exchange_strong(&plot->use, &from, to);
}

static bool enter(struct pool *pool, struct plot *plot)
{
    unsigned group = find_free(plot, plot->first / GROUP_SLOTS);
    if (!has_group(plot, group))
        return false;
    if (plot->purgeable && !change_use(plot, PLOT_RESTING, PLOT_LOADED)) {
        if (!change_use(plot, PLOT_BARE, PLOT_LOADED))
            return false;
        backing_make_room(plot_bytes(plot), false);
        note_resident(plot);
    }
    if (load(&pool->entry.bin, plot, group)) {
        pool->loaded = plot;
        return true;
    }
    store_release(&plot->use, PLOT_RESTING);
    return false;
}

/* Fills in the plot's place: about `bytes`, and at least one slot. */
static bool cut(struct plot *plot, unsigned number, size_t bytes, struct quarry *quarry)
{
    struct quarry own = {0};
    bytes = max_size(bytes, class_bytes[number % CLASS_COUNT]);
    bool whole = bytes >= UNIT_BYTES;
    if (whole)
        quarry = &own;
    if (!quarry->span || quarry->used == quarry->span->slots) {
        unsigned generosity = whole ? floor_log2(bytes / UNIT_BYTES) : 0;
        struct span *fresh = span_create(number, min_size(generosity, MOST_GENEROSITY));
        if (!fresh)
            return false;
        *quarry = (struct quarry){fresh, fresh->first_slot};
    }
    struct span *span = plot->span = quarry->span;
    size_t slots = whole ? span->slots : bytes / span->slot_bytes;
    plot->first = (uint16_t)quarry->used;
    plot->beyond = (uint16_t)(quarry->used = min_size(quarry->used + slots, span->slots));
    return true;
}

static bool grow(struct pool *pool, struct quarry *quarry)
{
    struct plot *plot = arena_allocate(&heap_arena, sizeof *plot);
    if (!plot)
        return false;
    *plot = (struct plot){.use = PLOT_LOADED, .pool = pool, .table = my_context_table};
    if (!cut(plot, pool->entry.number, max_size(pool->bytes / GROWTH_SHARE, LEAST_PLOT_BYTES), quarry)) {
        arena_free(&heap_arena, plot, sizeof *plot);
        return false;
    }
    if ((plot->purgeable = is_purgeable(plot)))
        note_resident(plot);
    *(pool->last ? &pool->last->next : &pool->first) = plot;
    pool->last = pool->loaded = plot;
    pool->bytes += plot_bytes(plot);
    return load(&pool->entry.bin, plot, plot->first / GROUP_SLOTS);
}

bool plots_refill(struct pool *pool, struct quarry *quarry)
{
    struct bin *bin = &pool->entry.bin;
    if (pool->loaded && load(bin, pool->loaded, bin->group + 1))
        return true;
    if (pool->loaded)
        unload(pool);

    /* Only an audit frees slots. Starting again from the front leaves the last plots idle. */
    size_t released = load_relaxed(&usage.released);
    if (released - pool->released > pool->bytes / SEARCHED_AFTER_SHARE) {
        pool->released = released;
        pool->untried = pool->first;
    }
    while (pool->untried) {
        struct plot *plot = pool->untried;
        pool->untried = plot->next;
        if (enter(pool, plot))
            return true;
    }
    return grow(pool, quarry);
}

bool plots_spend_slot(struct bin *bin, unsigned number, struct quarry *quarry)
{
    struct plot place = {0};
    return cut(&place, number, 0, quarry) && load(bin, &place, place.first / GROUP_SLOTS);
}

/* Whether the plot has been empty since the program had allocated `patience` bytes less. */
static bool is_idle(struct plot *plot, size_t patience)
{
    size_t now = load_relaxed(&usage.allocated), since = load_relaxed(&plot->empty_since);
    if (!is_empty(plot))
        store_relaxed(&plot->empty_since, 0);
    else if (!since)
        store_relaxed(&plot->empty_since, now);
    else
        return now - since >= patience;
    return false;
}

/* A plot that a bin draws on can be taken only by that bin's thread. */
static bool claim(struct plot *plot)
{
    if (plot->table == my_context_table && plot->pool->loaded == plot) {
        unload(plot->pool);
        plot->pool->untried = plot->pool->first;
    }
    return change_use(plot, PLOT_RESTING, PLOT_PURGING);
}

/* Purges the next plot if it is idle, or with no `patience` whatever is free in it. Returns the
 * bytes. Locks: plots_lock. */
static size_t visit(const size_t *patience)
{
    struct plot *plot = dequeue();
    if ((patience && !is_idle(plot, *patience)) || !claim(plot)) {
        enqueue(plot);
        return 0;
    }
    bool empty = is_empty(plot);
    size_t purged = pool_purge_slots(plot->span, plot->first, plot->beyond);
    if (!empty || !purged)
        enqueue(plot);
    store_release(&plot->use, empty && purged ? PLOT_BARE : PLOT_RESTING);
    stat_add(bytes_purged, purged);
    return purged;
}

void plots_make_room(size_t size)
{
    if (!option(purge) || !lock_try(&plots_lock))
        return;
    size_t patience = max_size(LEAST_IDLE_AFTER_BYTES, usage_heap_bytes() / IDLE_AFTER_HEAP_SHARE);
    size_t visits = min_size(queue_length, (size / UNIT_BYTES + 1) * VISITS_PER_UNIT);
    for (size_t purged = 0; visits && purged < size; visits--)
        purged += visit(&patience);
    lock_release(&plots_lock);
}

size_t plots_purge(bool all)
{
    static const size_t since_last_look = 0;
    size_t purged = 0;
    for (size_t left = SIZE_MAX; left && option(purge) && work_step();) {
        lock_acquire(&plots_lock);
        if ((left = min_size(left, queue_length))) {
            purged += visit(all ? NULL : &since_last_look);
            left--;
        }
        lock_release(&plots_lock);
    }
    return purged;
}
