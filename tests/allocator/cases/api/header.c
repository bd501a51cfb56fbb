/* Each function of markus.h. */
#include "bystander.h"
#include "victims.h"
#include <malloc.h>
#include <markus.h>

static word globals[VICTIMS];

#define REFUSED(call, error) must((call) == -1 && errno == (error))

static struct markus_stats stats_now(void)
{
    struct markus_stats stats;
    must(markus_get_stats(&stats, sizeof stats) == sizeof stats);
    return stats;
}

static NOINLINE size_t count_victims_in(enum markus_state state)
{
    size_t count = 0;
    for (size_t i = 0; i < VICTIMS; i++)
        count += markus_block_state((void *)(disguised[i] ^ DISGUISE)) == state;
    return count;
}

static size_t held_after_audit(void)
{
    scrub_stack();
    must(markus_audit() == 0);
    return count_victims_in(MARKUS_QUARANTINED);
}

/* A stale copy in a register may hold a few. */
static void expect_released(void)
{
    size_t held = held_after_audit();
    check(held <= 4, "%zu blocks are held though nothing visible points to them", held);
}

static void expect_held(void)
{
    size_t held = held_after_audit();
    check(held == VICTIMS, "only %zu of %d blocks are held", held, VICTIMS);
}

CASE(version)
{
    must(strcmp(markus_version(), MARKUS_VERSION) == 0);
}

CASE(is_active)
{
    must(markus_is_active());
}

CASE_WITH(feature, "kernel=scalar,tracker=none")
{
    const char *names[] = {"kernel", "tracker", "guards", "marker"};
    for (size_t i = 0; i < COUNT(names); i++)
        check(markus_feature(names[i]) && *markus_feature(names[i]), "no answer for %s", names[i]);
    must(strcmp(markus_feature("kernel"), "scalar") == 0);
    must(strcmp(markus_feature("tracker"), "none") == 0);
    must(!markus_feature("colour") && !markus_feature(""));
}

CASE(stats_follow_the_heap)
{
    struct markus_stats before = stats_now();
    void *block = filled(32 * MIB, 1);
    must(stats_now().bytes_live >= before.bytes_live + 32 * MIB);
    free(block);
    churn(64 * MIB);
    must(markus_audit() == 0);

    struct markus_stats after = stats_now();
    must(after.audits > before.audits && after.pauses >= after.audits);
    must(after.bytes_freed - before.bytes_freed >= 96 * MIB && after.bytes_freed < 144 * MIB);
    must(after.bytes_released > 60 * MIB && after.bytes_scanned > 0);
    must(after.bytes_released + after.bytes_quarantined == after.bytes_freed);
    must(after.bytes_live < before.bytes_live + MIB);
    must(after.pause_max_us > 0 && after.pause_max_us <= after.pause_total_us);
}

CASE(stats_for_older_and_newer_programs)
{
    struct {
        struct markus_stats known;
        char later[24];
    } buffer;
    memset(&buffer, 'x', sizeof buffer);
    must(markus_get_stats(&buffer.known, 16) == 16);
    must(holds((char *)&buffer + 16, sizeof buffer - 16, 'x'));
    must(markus_get_stats(opaque(&buffer), sizeof buffer) == sizeof buffer.known);
    must(holds(buffer.later, sizeof buffer.later, 0));
}

CASE_WITH(audit_releases_what_nothing_points_to, "floor=1G")
{
    plant(globals);
    must(count_victims_in(MARKUS_LIVE) == VICTIMS);
    free_victims();
    must(count_victims_in(MARKUS_QUARANTINED) == VICTIMS && stats_now().audits == 0);
    expect_held();
    must(stats_now().bytes_held >= VICTIMS / COUNT(victim_sizes) * 300000);
    memset((void *)globals, 0, sizeof globals);
    expect_released();
}

static void *free_victims_and_sleep(void *unused)
{
    free_victims();
    scrub_stack();
    sem_post(&planted);
    sleep_forever();
    return unused;
}

CASE_WITH(audit_covers_frees_of_a_sleeping_thread, "floor=1G")
{
    plant(globals);
    memset((void *)globals, 0, sizeof globals);
    must(sem_init(&planted, 0, 0) == 0);
    start(free_victims_and_sleep, NULL);
    take(&planted);
    expect_released();
}

CASE(audit_beside_other_audits)
{
    start_churning();
    for (int i = 0; i < 200; i++) {
        uint64_t before = stats_now().audits;
        must(markus_audit() == 0 && stats_now().audits > before);
    }
    stop_churning();
}

static atomic_bool blocking;

/* Only the raw call can block the signal that glibc keeps for itself. */
static void *be_unstoppable(void *unused)
{
    uint64_t all = ~(uint64_t)0;
    must(syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all, NULL, sizeof all) == 0);
    for (blocking = true; blocking;)
        continue;
    return unused;
}

/* The library may keep the thread stoppable. If it cannot, it must release nothing. */
CASE_WITH(audit_that_cannot_finish, "floor=1G")
{
    pthread_t thread = start(be_unstoppable, NULL);
    await(blocking, nap(1));
    plant(globals);
    memset((void *)globals, 0, sizeof globals);
    free_victims();
    if (markus_audit() != 0) {
        must(errno == EAGAIN && stats_now().abandoned_audits > 0);
        must(count_victims_in(MARKUS_QUARANTINED) == VICTIMS && stats_now().bytes_released == 0);
    }
    blocking = false;
    join(thread);
    expect_released();
}

static bool option_is(const char *name, const char *expected)
{
    char value[64];
    return markus_get_option(name, value, sizeof value) == 0 && strcmp(value, expected) == 0;
}

CASE_WITH(get_option, "ratio=12")
{
    char value[8] = "xxxxxxx";
    must(option_is("ratio", "12") && option_is("on_free", "zero") && option_is("audit_log", ""));
    REFUSED(markus_get_option("colour", value, sizeof value), ENOENT);
    REFUSED(markus_get_option("ratio", value, 2), ERANGE);
    must(holds(value + 2, 5, 'x') && markus_get_option("ratio", value, 3) == 0);
}

CASE(set_option)
{
    must(markus_set_option("ratio", "9") == 0 && option_is("ratio", "9"));
    REFUSED(markus_set_option("ratio", "many"), EINVAL);
    REFUSED(markus_set_option("ratio", "0"), EINVAL);
    REFUSED(markus_set_option("colour", "1"), ENOENT);
    REFUSED(markus_set_option("on_free", "keep"), EPERM);
    must(option_is("ratio", "9") && option_is("on_free", "zero"));
}

CASE(set_option_takes_effect)
{
    must(markus_set_option("floor", "1G") == 0);
    churn(32 * MIB);
    must(stats_now().audits == 0);
    must(markus_set_option("floor", "1M") == 0);
    churn(32 * MIB);
    must(stats_now().audits > 0);
}

CASE_WITH(block_state, "floor=1G")
{
    int local;
    const void *strangers[] = {NULL, opaque(&local), (void *)globals,
                               map_anonymous(PAGE, MAP_PRIVATE), (void *)UINTPTR_MAX};
    for (size_t i = 0; i < COUNT(strangers); i++)
        check(markus_block_state(strangers[i]) == MARKUS_NOT_OURS, "stranger %zu is ours", i);
    for (size_t size = 1; size < 64 * MIB; size = size * 3 + 1) {
        char *volatile block = malloc(size);
        must(markus_block_state(opaque(block)) == MARKUS_LIVE);
        must(markus_block_state(opaque(block + size - 1)) == MARKUS_LIVE);
        free(block);
        must(markus_block_state(block) == MARKUS_QUARANTINED);
        must(markus_block_state(block + size - 1) == MARKUS_QUARANTINED);
    }
}

CASE_WITH(noscan_block_holds_nothing, "floor=1G")
{
    for (size_t size = sizeof globals; size <= 8 * MIB; size *= 4) {
        word *data = markus_malloc_noscan(size);
        must(data && malloc_usable_size((void *)data) >= size);
        plant(data);
        free_victims();
        expect_released();
        data = realloc((void *)data, 3 * size);
        plant(data + VICTIMS);
        free_victims();
        expect_released();
        free((void *)data);
    }
}

CASE(noscan_block_is_itself_protected)
{
    for (size_t i = 0; i < VICTIMS; i++) {
        globals[i] = (uintptr_t)markus_malloc_noscan(victim_size(i));
        disguised[i] = globals[i] ^ DISGUISE;
    }
    free_and_expect_no_reuse();
    expect_held();
}

/* Memory that served pointer-free blocks is scanned again once it serves ordinary ones. */
CASE(noscan_does_not_outlive_the_block)
{
    for (int i = 0; i < 200000; i++)
        free(opaque(markus_malloc_noscan(sizeof globals)));
    must(markus_audit() == 0);
    expect_held_in(malloc(sizeof globals));
}

CASE_WITH(roots, "floor=1G")
{
    word *shared = map_anonymous(PAGE, MAP_SHARED);
    plant(shared);
    free_victims();
    must(markus_add_root((void *)shared, PAGE) == 0 && markus_add_root((void *)shared, PAGE) == 0);
    expect_held();
    must(markus_remove_root((void *)shared, PAGE) == 0);
    expect_held();
    must(markus_remove_root((void *)shared, PAGE) == 0);
    expect_released();
}

static word *shared_with_child;

static void copy_to_shared(void)
{
    for (size_t i = 0; i < VICTIMS; i++)
        shared_with_child[i] = disguised[i] ^ DISGUISE;
}

/* No write of this process puts the pointers there. */
CASE_WITH(root_written_by_another_process, "young=1")
{
    shared_with_child = map_anonymous(PAGE, MAP_SHARED);
    must(markus_add_root((void *)shared_with_child, PAGE) == 0);
    churn(50 * MIB);
    plant(globals);
    reap(fork_to(copy_to_shared), "the child");
    memset((void *)globals, 0, sizeof globals);
    free_and_expect_no_reuse();
}

CASE(root_that_is_unaligned_or_unmapped)
{
    char *shared = map_anonymous(2 * PAGE, MAP_SHARED);
    must(markus_add_root(shared + 3, 2 * PAGE - 3) == 0 && munmap(shared + PAGE, PAGE) == 0);
    expect_held_in((word *)shared + 1);
}

CASE(bad_roots)
{
    void *start = (void *)globals;
    REFUSED(markus_add_root(start, 0), EINVAL);
    REFUSED(markus_add_root(start, SIZE_MAX), EINVAL);
    REFUSED(markus_remove_root(start, 8), ENOENT);
    must(markus_add_root(start, 16) == 0);
    REFUSED(markus_remove_root(start, 8), ENOENT);
}

CASE_WITH(census_counts_leaks, "census=1")
{
    for (int i = 0; i < 1000; i++)
        filled(4000, 1);
    keep_alive(16 * MIB);
    free(filled(100, 1));
    must(markus_audit() == 0);
    uint64_t leaked = stats_now().bytes_unreferenced;
    check(leaked >= 3900000 && leaked < 6 * MIB, "%zu bytes are unreferenced", (size_t)leaked);
}
