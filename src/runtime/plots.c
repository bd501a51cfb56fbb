#include "runtime/plots.h"

#include "base/options.h"
#include "base/stats.h"
#include "heap/backing.h"
#include "heap/retire.h"
#include "heap/shelf.h"
#include "os/arena.h"
#include "os/budget.h"
#include "os/pages.h"
#include "os/work.h"

/* Small, so that many tiny pools share a page; much less, and the descriptor would outweigh it. */
#define LEAST_PLOT_BYTES ((size_t)256)
enum { GROWTH_SHARE = 4 };

/* A plot is idle once it has stayed empty while the program allocated about as much as lies between
 * two audits. Sooner, and pools that take turns would keep faulting each other's pages out. */
#define LEAST_IDLE_AFTER_BYTES (4 * MIB)
enum { IDLE_AFTER_HEAP_SHARE = 4 };

#define CHUNK_BYTES (512 * KIB)
#define CHUNKS_AFTER_DEAD_BYTES (2 * MIB)
enum { CHUNKS_TRIED = 3 };

/* A chunk keeps its descriptor and its shadow for ever. Past this many, or as many as would hold
 * the heap, pools must wait for an audit to clear one. */
enum { CHUNKS_ALLOWED = 128 };
static _Atomic size_t chunk_count;

/* A search of a pool is worth its time once audits have released this share of its size. */
enum { SEARCHED_AFTER_SHARE = 16 };

/* So many plots are looked at for each unit by which the heap grows. */
enum { VISITS_PER_UNIT = 16 };

/* Once plots exceed the heap's peak by these two, every empty one is idle. */
#define SPARE_RESIDENT_BYTES (2 * MIB)
enum { SPARE_RESIDENT_SHARE = 8 };

/* Whoever changes a resting plot to loaded or purging has it to itself. */
enum plot_use { PLOT_RESTING, PLOT_BARE /* resting, without pages */, PLOT_LOADED, PLOT_PURGING };

struct plot {
    struct span *span;
    uint16_t first, beyond; /* slots */
    bool purgeable;
    bool queued; /* guarded by plots_lock */
    _Atomic uint8_t use;
    _Atomic size_t empty_since; /* usage.allocated when it was found so, or 0 */
    struct plot *next;          /* of the pool */
    struct plot *next_in_queue;
    struct plot *next_chunk; /* NULL unless it is one */
    struct pool *pool;
    const struct context_table *table; /* tells its thread */
};

/* Guards the queue of purgeable plots that have pages. They are looked at in turn, for idle ones.
 */
struct lock plots_lock = LOCK_OF_RANK(LOCK_CACHES);
static struct plot *queue, **queue_end = &queue;
static size_t queue_length, queue_bytes;

static size_t plot_bytes(const struct plot *plot)
{
    return (size_t)(plot->beyond - plot->first) * plot->span->slot_bytes;
}

/* Locks: plots_lock, for these two. */
static void enqueue(struct plot *plot)
{
    plot->queued = true;
    plot->next_in_queue = NULL;
    *queue_end = plot;
    queue_end = &plot->next_in_queue;
    queue_length++;
    queue_bytes += plot_bytes(plot);
}

static struct plot *dequeue(void)
{
    struct plot *plot = queue;
    if (!(queue = plot->next_in_queue))
        queue_end = &queue;
    queue_length--;
    queue_bytes -= plot_bytes(plot);
    plot->queued = false;
    return plot;
}

static void note_resident(struct plot *plot)
{
    lock_acquire(&plots_lock);
    if (!plot->queued)
        enqueue(plot);
    lock_release(&plots_lock);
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
    if (plot->next_chunk && load_relaxed(&plot->use) == PLOT_BARE)
        return false;
    unsigned group = find_free(plot, plot->first / GROUP_SLOTS);
    if (!has_group(plot, group))
        return false;
    if (plot->purgeable && !change_use(plot, PLOT_RESTING, PLOT_LOADED)) {
        if (plot->next_chunk || !change_use(plot, PLOT_BARE, PLOT_LOADED))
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

static struct plot *new_plot(struct pool *pool)
{
    struct plot *plot = arena_allocate(&heap_arena, sizeof *plot);
    if (plot)
        *plot = (struct plot){.use = PLOT_LOADED, .pool = pool, .table = my_context_table};
    return plot;
}

/* The plot is empty, and the caller has it to itself. */
static bool start_on(struct pool *pool, struct plot *plot)
{
    if (plot->purgeable)
        note_resident(plot);
    pool->loaded = plot;
    return load(&pool->entry.bin, plot, plot->first / GROUP_SLOTS);
}

static bool may_add_chunk(void)
{
    return load_relaxed(&chunk_count) < max_size(CHUNKS_ALLOWED, usage_heap_bytes() / CHUNK_BYTES);
}

/* Makes a chunk of the extent, or frees that. The extent may be NULL. */
static struct plot *add_chunk(struct pool *pool, struct extent *extent)
{
    struct plot *chunk = extent ? new_plot(pool) : NULL;
    if (!chunk || !(chunk->span = span_create_in(extent, pool->entry.number))) {
        if (chunk)
            arena_free(&heap_arena, chunk, sizeof *chunk);
        if (extent)
            zone_give_back(&span_zone, extent, EXTENT_IDLE);
        return NULL;
    }
    add_relaxed(&chunk_count, 1);
    chunk->span->kept = chunk->purgeable = true;
    chunk->beyond = chunk->span->slots;
    chunk->next_chunk = pool->chunks ? pool->chunks->next_chunk : chunk;
    if (pool->chunks)
        pool->chunks->next_chunk = chunk;
    pool->chunks = chunk;

    /* One that a survivor has kept from retiring must be the first to be filled again. */
    chunk->next = pool->first;
    pool->first = chunk;
    return chunk;
}

/* A chunk without pages that an audit has cleared, or NULL. */
static struct plot *take_bare_chunk(struct pool *pool)
{
    for (int tried = 0; pool->chunks && tried < CHUNKS_TRIED; tried++) {
        struct plot *chunk = pool->chunks = pool->chunks->next_chunk;
        if (load_acquire(&chunk->span->place) == SPAN_OWNED &&
            change_use(chunk, PLOT_BARE, PLOT_LOADED))
            return chunk;
    }
    return NULL;
}

/* Returns the chunk that has the dead one's pages now, or NULL. */
static struct plot *move_pages(struct pool *pool, const struct span *dead)
{
    struct plot *heir = take_bare_chunk(pool);
    if (!heir) {
        if (!may_add_chunk())
            return NULL;
        struct extent *home = retire_move(&span_zone, dead->start, dead->bytes, NULL);
        if (home)
            retire_wipe(home->start, home->size); /* a stale write may have followed free's wipe */
        return add_chunk(pool, home);
    }
    pages_move(dead->start, heir->span->start, dead->bytes);
    retire_wipe(heir->span->start, dead->bytes);
    return heir;
}

static struct plot *retire(struct pool *pool, struct plot *dead)
{
    if (!change_use(dead, PLOT_RESTING, PLOT_PURGING))
        return NULL;
    struct plot *heir = move_pages(pool, dead->span);
    bool retired = heir && retire_moved(dead->span->start, dead->span->bytes);
    if (retired)
        shelf_retire(dead->span);
    store_release(&dead->use, retired ? PLOT_BARE : PLOT_RESTING);
    return heir;
}

/* Judges the plot before the one that has just been used up, whose blocks have had time to die.
 * Returns a chunk to go on with, if they all have. */
static struct plot *turn_over(struct pool *pool, struct plot *used)
{
    struct plot *judged = pool->earlier;
    pool->earlier = used;
    if (!judged || judged == used || plot_bytes(judged) < UNIT_BYTES)
        return NULL;
    bool dead = span_is_dead(judged->span);
    pool->dead_bytes = dead ? pool->dead_bytes + plot_bytes(judged) : 0;
    if (!dead || !classes.fast_limit || span_zone.scattered || !retire_is_allowed() ||
        !backing_can_move() || !budget_allows(ON_MOVES))
        return NULL;
    if (judged->next_chunk)
        return retire(pool, judged);
    if (pool->dead_bytes < CHUNKS_AFTER_DEAD_BYTES)
        return NULL;
    struct plot *chunk = take_bare_chunk(pool);
    return chunk || !may_add_chunk() ? chunk : add_chunk(pool, backing_for_span(CHUNK_BYTES, true));
}

static bool grow(struct pool *pool, struct quarry *quarry)
{
    struct plot *plot = take_bare_chunk(pool);
    if (plot) {
        backing_make_room(CHUNK_BYTES, false);
        return start_on(pool, plot);
    }
    if (!(plot = new_plot(pool)))
        return false;
    size_t bytes = max_size(pool->bytes / GROWTH_SHARE, LEAST_PLOT_BYTES);
    if (!cut(plot, pool->entry.number, bytes, quarry)) {
        arena_free(&heap_arena, plot, sizeof *plot);
        return false;
    }
    plot->purgeable = is_purgeable(plot);
    *(pool->last ? &pool->last->next : &pool->first) = plot;
    pool->last = plot;
    pool->bytes += plot_bytes(plot);
    return start_on(pool, plot);
}

bool plots_refill(struct pool *pool, struct quarry *quarry)
{
    struct plot *used = pool->loaded;
    if (used) {
        if (load(&pool->entry.bin, used, pool->entry.bin.group + 1))
            return true;
        unload(pool);
        struct plot *chunk = turn_over(pool, used);
        if (chunk)
            return start_on(pool, chunk);
    }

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

/* A plot that a bin draws on can be taken only by that bin's thread, while it has its cache. */
static bool claim(struct plot *plot)
{
    if (plot->table == my_context_table && load_relaxed(&my_cache->refilling) &&
        plot->pool->loaded == plot) {
        unload(plot->pool);
        plot->pool->untried = plot->pool->first;
    }
    return change_use(plot, PLOT_RESTING, PLOT_PURGING);
}

enum purging { IF_IDLE, IF_EMPTY, WHATEVER_IS_FREE };

/* Looks at the next plot, and returns the bytes that it has purged. Locks: plots_lock. */
static size_t visit(enum purging purging, size_t patience)
{
    struct plot *plot = dequeue();
    if (load_relaxed(&plot->use) == PLOT_BARE) /* it has retired */
        return 0;
    bool wanted = purging == WHATEVER_IS_FREE ||
                  (purging == IF_EMPTY ? is_empty(plot) : is_idle(plot, patience));
    if (!wanted || !claim(plot)) {
        enqueue(plot);
        return 0;
    }
    bool empty = is_empty(plot);
    size_t purged = shelf_purge_slots(plot->span, plot->first, plot->beyond);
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
    static size_t peak_bytes;
    peak_bytes = max_size(peak_bytes, usage_heap_bytes());
    bool crowded =
        queue_bytes > peak_bytes + peak_bytes / SPARE_RESIDENT_SHARE + SPARE_RESIDENT_BYTES;
    size_t visits = min_size(queue_length, (size / UNIT_BYTES + 1) * VISITS_PER_UNIT);
    for (size_t purged = 0; visits && purged < size; visits--)
        purged += visit(crowded ? IF_EMPTY : IF_IDLE, patience);
    lock_release(&plots_lock);
}

size_t plots_purge(bool all)
{
    size_t purged = 0;
    for (size_t left = SIZE_MAX; left && option(purge) && work_step();) {
        lock_acquire(&plots_lock);
        if ((left = min_size(left, queue_length))) {
            purged += visit(all ? WHATEVER_IS_FREE : IF_IDLE, 0);
            left--;
        }
        lock_release(&plots_lock);
    }
    return purged;
}
