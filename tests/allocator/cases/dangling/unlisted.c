/* The only pointers are where no listing of the mappings has seen them: it is out of date, or no
 * descriptor is free to make one. */
#include "registers.h"
#include "victims.h"

/* INLINE is out of sight of the wrappers, as glibc's and Go's own calls are. */
static void protect_unseen(word *place, int protection)
{
    must(INLINE(mprotect, place, PAGE, protection) == 0);
}

/* Far from all that is mapped, so that no query for a neighbour takes it in. */
static word *reserve_apart(void)
{
    char *start = mmap(NULL, 64 * MIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    must(start != MAP_FAILED);
    return (word *)(start + 32 * MIB);
}

/* Among many mappings, audits go by what they remember. A shared one never joins a neighbour. */
static void let_audits_settle(void)
{
    for (int i = 0; i < 1000; i++)
        map_anonymous(PAGE, MAP_SHARED);
    churn(50 * MIB);
}

CASE(mapped_unseen)
{
    word *place = reserve_apart();
    let_audits_settle();
    must(INLINE(mmap, place, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED,
                -1) == (long)place);
    expect_held_in(place);
}

/* No page is added and none is written. */
CASE(moved_unseen)
{
    word *from = map_anonymous(PAGE, MAP_PRIVATE), *to = reserve_apart();
    plant(from);
    let_audits_settle();
    must(INLINE(mremap, from, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, to) == (long)to);
    free_and_expect_no_reuse();
}

/* The listing is the same before and after. */
/* A page of a file in the heap must not make up for one that the count misses elsewhere. */
CASE(mapped_unseen_beside_a_file_in_the_heap)
{
    word *place = reserve_apart();
    char *block = aligned_alloc(PAGE, PAGE);
    int file = scratch_file(PAGE);
    let_audits_settle();
    must(INLINE(mmap, block, PAGE, PROT_READ, MAP_SHARED | MAP_FIXED, file) == (long)block);
    must(!*(volatile char *)block);
    must(INLINE(mmap, place, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED,
                -1) == (long)place);
    expect_held_in(place);
}

CASE(file_written_unseen)
{
    word *place = mmap((void *)reserve_apart(), PAGE, PROT_READ, MAP_PRIVATE | MAP_FIXED,
                       scratch_file(PAGE), 0);
    must(place != MAP_FAILED);
    let_audits_settle();
    protect_unseen(place, PROT_READ | PROT_WRITE);
    plant(place);
    protect_unseen(place, PROT_READ);
    free_and_expect_no_reuse();
}

CASE_WITH(new_page_far_into_a_reservation, "syscalls=basic")
{
    char *start = mmap(NULL, 8 * GIB, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    need(start != MAP_FAILED);
    start[0] = start[2 * GIB] = 1;
    let_audits_settle();
    expect_held_in((word *)(start + 5 * GIB));
}

/* With few address bits, the kernel maps things into the unused parts of our window. */
CASE(beside_our_metadata)
{
    static char maps[1 * MIB];
    uintptr_t block = (uintptr_t)filled(1, 0), highest = block;
    FILE *file = fopen("/proc/self/maps", "r");
    must(file && fread(maps, 1, sizeof maps - 1, file) && fclose(file) == 0);
    for (char *line = maps; *line; line = strchr(line, '\n') + 1) {
        uintptr_t start = strtoul(line, NULL, 16);
        highest = start > block && start - block < block / 6 ? start : highest;
    }
    word *place = (word *)(highest + 16 * MIB);
    if (mmap((void *)place, PAGE, PROT_READ | PROT_WRITE,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) != place)
        place = map_anonymous(PAGE, MAP_PRIVATE);
    expect_held_in(place);
}

static void use_up_descriptors(void)
{
    must(setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, 64}) == 0);
    while (open("/dev/null", O_RDONLY) >= 0)
        continue;
}

CASE(no_descriptor_and_a_file_mapping_now_read_only)
{
    word *place = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE, scratch_file(PAGE), 0);
    must(place != MAP_FAILED);
    plant(place);
    must(mprotect((void *)place, PAGE, PROT_READ) == 0);
    let_audits_settle();
    use_up_descriptors();
    free_and_expect_no_reuse();
}

static void *return_victim(void *place)
{
    size_t index = (size_t)((word *)place - disguised);
    void *block = malloc(victim_size(index));
    disguised[index] = (uintptr_t)block ^ DISGUISE;
    *(pid_t *)block = gettid();
    sem_post(&planted);
    return block;
}

CASE(no_descriptor_and_the_result_of_an_ended_thread)
{
    let_audits_settle();
    use_up_descriptors();
    must(sem_init(&planted, 0, 0) == 0);
    for (size_t i = 0; i < 2 * COUNT(victim_sizes); i++) {
        start(return_victim, (void *)&disguised[i]);
        take(&planted);
        pid_t id = *(pid_t *)(disguised[i] ^ DISGUISE);
        await(tgkill(getpid(), id, 0) != 0, nap(1));
    }

    /* glibc reuses another thread's blocks only through this one's cache, if that has room. */
    for (size_t i = 0; i < 8 * COUNT(victim_sizes); i++)
        opaque(malloc(victim_size(i)));
    free_and_expect_no_reuse();
}
