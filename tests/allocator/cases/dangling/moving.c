/* A thread keeps moving the only pointers, so that a scan which runs beside the program misses
 * them unless it looks again at what changed meanwhile. */
#include "kernel_features.h"
#include "victims.h"

enum { BYTES = VICTIMS * sizeof(word), LIVE = 48 * MIB };

/* Moves the pointers away from one place, and returns the next. */
typedef word *hop(word *from);

static word globals[VICTIMS];
static word *stops[5];

static word *move(word *to, word *from)
{
    for (size_t i = 0; i < VICTIMS; i++) {
        to[i] = from[i];
        from[i] = 0;
    }
    return to;
}

static void *keep_moving(void *step)
{
    word *place = stops[0];
    plant(place);
    scrub_stack();
    sem_post(&planted);
    for (;; usleep(300))
        place = ((hop *)step)(place);
    return NULL;
}

/* The first stop is `first`; the others lie against the direction of a scan, far apart. */
static void expect_held_while(hop *step, word *first)
{
    enum { WORDS = LIVE / sizeof(word) };
    word *arena = malloc(LIVE);
    for (size_t i = 0; i < WORDS; i++)
        arena[i] = i % 64 ? i : (uintptr_t)arena;
    stops[0] = first;
    stops[1] = globals;
    stops[2] = arena + WORDS - VICTIMS;
    stops[3] = arena + WORDS / 2;
    stops[4] = arena;
    expect_held_by(keep_moving, (void *)step);
}

static word *new_page(void)
{
    return map_anonymous(PAGE, MAP_PRIVATE);
}

static word *next_stop(void)
{
    static size_t at;
    return stops[++at % COUNT(stops)];
}

static word *to_next_stop(word *from)
{
    return move(next_stop(), from);
}

CASE(moving_during_audit)
{
    expect_held_while(to_next_stop, new_page());
}

/* No store of the program's puts the pointers in their new place. */
static word *through_the_kernel(word *from)
{
    static int ends[2];
    word *to = next_stop();
    must(ends[1] || pipe(ends) == 0);
    must(write(ends[1], (void *)from, BYTES) == BYTES && read(ends[0], (void *)to, BYTES) == BYTES);
    memset((void *)from, 0, BYTES);
    return to;
}

CASE(written_by_the_kernel)
{
    expect_held_while(through_the_kernel, new_page());
}

static word *to_new_block(word *from)
{
    static size_t turn;
    word *to = move(malloc(BYTES << turn++ % 13), from);
    free((void *)from);
    return to;
}

CASE(into_new_blocks)
{
    expect_held_while(to_new_block, malloc(BYTES));
}

static word *by_realloc(word *from)
{
    static const size_t sizes[] = {BYTES, 40000, 2 * MIB, 9 * MIB, 3000};
    static size_t turn;
    return realloc((void *)from, sizes[++turn % COUNT(sizes)]);
}

CASE(carried_by_realloc)
{
    expect_held_while(by_realloc, malloc(BYTES));
}

static word *to_new_mapping(word *from)
{
    word *to = move(new_page(), from);
    must(munmap((void *)from, PAGE) == 0);
    return to;
}

CASE(mappings_appear_and_vanish)
{
    expect_held_while(to_new_mapping, new_page());
}

/* The raw call goes past any wrapper. */
static word *by_mremap(word *from)
{
    long to = syscall(SYS_mremap, from, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, new_page());
    must(to != -1);
    return (word *)to;
}

CASE(mapping_moves)
{
    expect_held_while(by_mremap, new_page());
}

/* A mapping that replaces another at the same address loses any record of its written pages. */
static word *to_replaced_mapping(word *from)
{
    if (from != stops[0]) {
        must(syscall(SYS_mmap, stops[0], PAGE, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0L) != -1);
    }
    return to_next_stop(from);
}

CASE(mapping_is_replaced)
{
    expect_held_while(to_replaced_mapping, new_page());
}

static word *to_discarded_page(word *from)
{
    if (from != stops[0])
        must(madvise((void *)stops[0], PAGE, MADV_DONTNEED) == 0);
    return to_next_stop(from);
}

CASE(page_is_discarded_and_refilled)
{
    expect_held_while(to_discarded_page, new_page());
}

/* As a JIT compiler does, the program opens the page only to write it. */
static word *to_read_only_page(word *from)
{
    must(mprotect((void *)stops[0], PAGE, PROT_READ | PROT_WRITE) == 0);
    word *to = to_next_stop(from);
    must(mprotect((void *)stops[0], PAGE, PROT_READ) == 0);
    return to;
}

CASE(page_is_writable_only_briefly)
{
    expect_held_while(to_read_only_page, new_page());
}

static word *closing_descriptors(word *from)
{
    static size_t turn;
    if (++turn % 100 == 0)
        syscall(SYS_close_range, 3, ~0U, 0);
    return to_next_stop(from);
}

CASE(descriptors_are_closed)
{
    expect_held_while(closing_descriptors, new_page());
}

static void do_nothing(void)
{
}

/* After a fork every page is copied on its next write. */
static word *forking(word *from)
{
    static size_t turn;
    if (++turn % 100 == 0)
        reap(fork_to(do_nothing), "a child");
    return to_next_stop(from);
}

CASE(process_forks)
{
    expect_held_while(forking, new_page());
}

static void *carry_on_stack(void *from)
{
    word locals[VICTIMS];
    move(locals, from);
    usleep(300);
    return (void *)to_next_stop(locals);
}

static word *by_new_thread(word *from)
{
    return join(start(carry_on_stack, (void *)from));
}

CASE(threads_appear_and_vanish)
{
    expect_held_while(by_new_thread, new_page());
}

static int own_faults;

/* The program clears the record of written pages, for its own purposes. */
static word *rearming(word *from)
{
    word *to = to_next_stop(from);
    struct uffdio_writeprotect request = {{(uintptr_t)stops[0], PAGE}, UFFDIO_WRITEPROTECT_MODE_WP};
    must(ioctl(own_faults, UFFDIO_WRITEPROTECT, &request) == 0);
    return to;
}

CASE(program_tracks_writes_itself)
{
    word *page = new_page();
    own_faults = open_userfaultfd(FEATURE_WP_ASYNC | FEATURE_WP_UNPOPULATED);
    must(register_faults(own_faults, page, PAGE, UFFDIO_REGISTER_MODE_WP) == 0);
    expect_held_while(rearming, page);
}
