/* Every kind of place in which a pointer counts, and every way for it to get there. */
#ifndef PLACES_H
#define PLACES_H

#include "extents.h"
#include "waits.h"

#define PLACE_KINDS(X)                                                  \
    X(GLOBAL, "a global")                                               \
    X(STACK, "a stack")                                                 \
    X(TLS, "thread-local storage")                                      \
    X(BREAK, "the break")                                               \
    X(OLD_BLOCK, "an old block")                                        \
    X(NEW_BLOCK, "a new block")                                         \
    X(FREED_BLOCK, "a freed block that is pointed to itself")           \
    X(OLD_MAPPING, "an old mapping")                                    \
    X(NEW_MAPPING, "a new mapping")                                     \
    X(READ_ONLY, "a read-only mapping")                                 \
    X(FILE_MAPPING, "a mapping of a file")                              \
    X(SEALED_FILE, "a mapping of a file that is now read-only")         \
    X(THREAD_RESULT, "the result of a thread that has not been joined") \
    X(ADDED_ROOT, "an added root")                                      \
    X(QUIET_BLOCK, "a block that is otherwise free of pointers")

enum place_kind {
#define KIND(name, words) name,
    PLACE_KINDS(KIND) PLACE_KIND_COUNT
};

static const char *const dangling_from[] = {
#define WORDS(name, words) "a freed block that is pointed to from " words,
    PLACE_KINDS(WORDS)};

struct place {
    enum place_kind kind;
    word *base; /* NULL if there is no place */
    size_t index, bytes;
    pthread_t thread;
};

/* The lasting places are rows, with a word for each record. Only a few records use the quiet block,
 * so that audits learn to skip most of it. */
enum { ROW_BYTES = RECORDS * sizeof(word), MANY_ROWS = 128, QUIET_ROWS = 1024, QUIET_ONE_IN = 32 };
static word *rows[PLACE_KIND_COUNT][QUIET_ROWS];
static _Atomic size_t row_count[PLACE_KIND_COUNT];
static __thread int own_pipe[2];
static int backing_file;

static inline void add_rows(enum place_kind kind, word *memory, size_t count)
{
    explicit_bzero((void *)memory, count * ROW_BYTES);
    for (size_t i = 0; i < count; i++)
        rows[kind][row_count[kind]++] = memory + i * RECORDS;
}

static inline void places_set_up(int (*add_root)(const void *, size_t))
{
    static word globals[RECORDS];
    add_rows(GLOBAL, globals, 1);
    char *old_break = sbrk(ROW_BYTES + GRANULE);
    must((intptr_t)old_break != -1);
    add_rows(BREAK, reveal(hide(old_break) + 1), 1);
    void *block;
    for (size_t i = 0; i < MANY_ROWS; i++) {
        insist((block = malloc(ROW_BYTES)));
        add_rows(OLD_BLOCK, block, 1);
    }
    for (size_t i = 0; settings.freed_carriers && i < MANY_ROWS; i++) {
        insist((block = malloc(i % 4 ? ROW_BYTES : 8 * ROW_BYTES)));
        free(opaque(block));
        add_rows(FREED_BLOCK, block, 1);
    }
    insist((block = malloc(QUIET_ROWS * ROW_BYTES)));
    add_rows(QUIET_BLOCK, block, QUIET_ROWS);
    add_rows(OLD_MAPPING, map_anonymous(MANY_ROWS * ROW_BYTES, MAP_PRIVATE), MANY_ROWS);

    backing_file = scratch_file(ROW_BYTES);
    void *private = mmap(NULL, ROW_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE, backing_file, 0);
    must(private != MAP_FAILED);
    add_rows(FILE_MAPPING, private, 1);

    void *shared = map_anonymous(ROW_BYTES, MAP_SHARED);
    insist(!add_root || add_root(shared, ROW_BYTES) == 0);
    add_rows(ADDED_ROOT, shared, 1);
}

static const char *const volatile a_carrier = "a live block that carries a pointer";

static inline struct place new_block_place(int record)
{
    size_t words = 1 + random_size() / sizeof(word);
    struct place place = {NEW_BLOCK, calloc(words, sizeof(word)), below(words),
                          words * sizeof(word), 0};
    if (granted(place.base, "calloc"))
        extents_admit(hide((void *)place.base), place.bytes, record, &a_carrier);
    return place;
}

/* Some are large and full enough for a tracker to take them on. */
static inline struct place new_mapping_place(enum place_kind kind)
{
    size_t bytes = one_in(50) ? 256 * KIB : PAGE;
    struct place place = {kind, try_to_map(NULL, bytes), below(bytes / sizeof(word)), bytes, 0};
    if (place.base)
        memset((void *)place.base, 0, bytes);
    return place;
}

static inline struct place sealed_file_place(void)
{
    word *page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE, backing_file, 0);
    return (struct place){SEALED_FILE, granted(page != MAP_FAILED, "mmap") ? page : NULL, 0, PAGE,
                          0};
}

static inline void *return_own_id(void *id)
{
    *(_Atomic pid_t *)id = gettid();
    return (void *)~(uintptr_t)gettid();
}

/* The word in which glibc keeps what an ended thread returned, on a stack that glibc mapped. */
static inline struct place thread_result_place(void)
{
    struct place place = {.kind = THREAD_RESULT};
    _Atomic pid_t id = 0;
    pthread_attr_t attributes;
    must(pthread_attr_init(&attributes) == 0);
    must(pthread_attr_setstacksize(&attributes, 256 * KIB + below(64) * PAGE) == 0);
    errno = pthread_create(&place.thread, &attributes, return_own_id, &id);
    if (!granted(!errno, "pthread_create"))
        return place;
    await(id && tgkill(getpid(), id, 0) != 0, sched_yield());
    for (place.base = (word *)place.thread; *place.base != ~(uintptr_t)id;)
        place.base++;
    return place;
}

/* An empty place, other than `old`. There may be none. */
static inline struct place place_open(int record, struct place old)
{
    enum place_kind kind = below(PLACE_KIND_COUNT);
    if (record % QUIET_ONE_IN == QUIET_ONE_IN - 1 && one_in(2))
        kind = QUIET_BLOCK;
    else if (kind == QUIET_BLOCK)
        kind = OLD_BLOCK;
    if (kind == NEW_BLOCK && !(old.base && old.kind == NEW_BLOCK))
        return new_block_place(record);
    if (kind == NEW_MAPPING || kind == READ_ONLY)
        return new_mapping_place(kind);
    if (kind == SEALED_FILE)
        return sealed_file_place();
    if (kind == THREAD_RESULT && settings.starve_every)
        return thread_result_place();
    word *row = row_count[kind] ? rows[kind][below(row_count[kind])] : NULL;
    return (struct place){kind, row == old.base ? NULL : row, record, 0, 0};
}

static inline void place_protect(struct place place, int protection)
{
    bool sealed = place.kind == READ_ONLY || place.kind == SEALED_FILE;
    must(!sealed || mprotect((void *)place.base, place.bytes, protection) == 0);
}

static inline void place_close(struct place place)
{
    if (place.kind == NEW_MAPPING || place.kind == READ_ONLY || place.kind == SEALED_FILE) {
        must(munmap((void *)place.base, place.bytes) == 0);
        return;
    }
    place.base[place.index] = 0;
    if (place.kind == THREAD_RESULT)
        join(place.thread);
    if (place.kind == NEW_BLOCK) {
        extents_forget(hide((void *)place.base));
        free((void *)place.base);
    }
}

struct errand {
    word *from, *to;
};

static inline void *run_errand(void *argument)
{
    struct errand *errand = argument;
    word pocket = *errand->from;
    *errand->from = 0;
    sched_yield();
    *errand->to = pocket;
    pocket = 0;
    return NULL;
}

static inline bool carry_by_new_thread(word *from, word *to)
{
    struct clean_thread thread;
    struct errand errand = {from, to};
    bool started = clean_thread_start(&thread, run_errand, &errand);
    if (started)
        clean_thread_join(thread);
    return started;
}

/* For a while, the pointer is in one register and nowhere else. */
static NOINLINE void carry_in_register(word *from, word *to, bool vector, size_t spins)
{
#ifdef __x86_64__
#define SPIN "1: dec %1; jnz 1b"
#define VECTOR_REGISTER "+x"
#else
#define SPIN "1: subs %1, %1, 1; b.ne 1b"
#define VECTOR_REGISTER "+w"
#endif
    if (vector) {
        double bits = *(volatile double __attribute__((may_alias)) *)from;
        *from = 0;
        __asm__ volatile(SPIN : VECTOR_REGISTER(bits), "+r"(spins) : : "memory", "cc");
        *(volatile double __attribute__((may_alias)) *)to = bits;
    } else {
        uintptr_t bits = *from;
        *from = 0;
        __asm__ volatile(SPIN : "+r"(bits), "+r"(spins) : : "memory", "cc");
        *to = bits;
    }
}

static inline void carry(struct place old, struct place new)
{
    word *from = old.base + old.index, *to = new.base + new.index;
    place_protect(old, PROT_READ | PROT_WRITE);
    if (one_in(8))
        must(write(own_pipe[1], (void *)from, sizeof *from) == sizeof *from &&
             read(own_pipe[0], (void *)to, sizeof *to) == sizeof *to);
    else if (one_in(25))
        carry_through_wait(from, to);
    else if (!one_in(100) || !carry_by_new_thread(from, to))
        carry_in_register(from, to, one_in(2), one_in(20) ? 20000 : 1);
    place_protect(new, PROT_READ);
    place_close(old);
}

static inline void carry_by_realloc(struct place *place, int record)
{
    size_t bytes = (place->index + 1) * sizeof(word) + random_size();
    extents_forget(hide((void *)place->base));
    void *moved = realloc((void *)place->base, bytes);
    if (granted(moved, "realloc"))
        *place = (struct place){NEW_BLOCK, moved, place->index, bytes, 0};
    extents_admit(hide((void *)place->base), place->bytes, record, &a_carrier);
}

static inline void carry_by_mremap(struct place *place)
{
    void *to = try_to_map(NULL, place->bytes);
    if (!to)
        return;
    place->base =
        mremap((void *)place->base, place->bytes, place->bytes, MREMAP_MAYMOVE | MREMAP_FIXED, to);
    must(place->base == to);
}

/* Takes the pages from under the pointer, and writes it to their successors. */
static inline void renew_mapping(struct place place)
{
    word pocket = place.base[place.index];
    if (one_in(2) || settings.scarce)
        must(madvise((void *)place.base, place.bytes, MADV_DONTNEED) == 0);
    else
        try_to_map((void *)place.base, place.bytes);
    place.base[place.index] = pocket;
    pocket = 0;
}

/* The pointer is visible at every instant of the move. */
static inline void place_move(struct place *place, int record)
{
    tally.moves++;
    if (place->kind == NEW_BLOCK && one_in(2)) {
        carry_by_realloc(place, record);
    } else if ((place->kind == NEW_MAPPING || place->kind == READ_ONLY) && one_in(3)) {
        carry_by_mremap(place);
    } else if (place->kind == NEW_MAPPING && one_in(3)) {
        renew_mapping(*place);
    } else {
        struct place new = place_open(record, *place);
        if (new.base) {
            carry(*place, new);
            *place = new;
        }
    }
}

#endif
