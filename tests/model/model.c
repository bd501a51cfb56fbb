/* The model-based test. Threads run random sequences of allocation calls, pointer moves, mapping
 * changes and forks. No new block may overlap a live one or a freed one that is still pointed to,
 * contents must survive, and everything else must come back.
 *
 * Usage: model [NAME=NUMBER...], with the names in world.h. Prints what it did, as JSON. A seed
 * fixes each thread's random numbers, but not how the threads interleave. */
#include "records.h"

/* Half of all operations go to a few records. The others rest for many audits, and grow old. */
enum { BUSY_RECORDS = 24, CHILD_OPERATIONS = 1500 };

/* Registers and the library's own stack frames may keep a few stale addresses. */
enum { MOST_STRAGGLERS = 8 };

static pthread_barrier_t barrier;
static pthread_mutex_t rows_lock = PTHREAD_MUTEX_INITIALIZER;
static double began;

static void allow_descriptors(bool allowed)
{
    struct rlimit limit;
    if (!settings.starve_every)
        return;
    must(getrlimit(RLIMIT_NOFILE, &limit) == 0);
    limit.rlim_cur = allowed ? limit.rlim_max : 0;
    must(setrlimit(RLIMIT_NOFILE, &limit) == 0);
}

static void operate(void)
{
    struct record *record = &records[below(one_in(2) ? BUSY_RECORDS : RECORDS)];
    if (!atomic_exchange(&record->claimed, true)) {
        step(record);
        record->claimed = false;
    }
    churn_briefly();
    if (settings.scratch && one_in(100))
        library.markus_audit();
    if (one_in(5000))
        malloc_trim(0);
    unsigned long done = ++tally.operations;
    if (settings.starve_every && done % settings.starve_every == 0)
        allow_descriptors(done / settings.starve_every % 2 == 0);
}

/* The other threads are gone, and a shared mapping is still the parent's. */
static void abandon_what_a_child_lacks(void)
{
    row_count[ADDED_ROOT] = 0;
    for (size_t i = 0; i < RECORDS; i++)
        if (records[i].place.base &&
            (records[i].place.kind == ADDED_ROOT || records[i].place.kind == THREAD_RESULT))
            records[i].claimed = true;
    for (size_t at = extent_count; at--;)
        if (records[extents[at].record].claimed)
            extents_remove_at(at);
}

static void go_on_in_a_child(void)
{
    pthread_mutex_lock(&extents_lock);
    pid_t child = fork();
    pthread_mutex_unlock(&extents_lock);
    if (!granted(child >= 0, "fork"))
        return;
    if (child == 0) {
        abandon_what_a_child_lacks();
        for (int i = 0; i < CHILD_OPERATIONS; i++)
            operate();
        allow_descriptors(true);
        _exit(0);
    }
    reap(child, "a forked child");
    tally.forks++;
}

static double cpu_seconds(void)
{
    struct rusage children;
    must(getrusage(RUSAGE_CHILDREN, &children) == 0);
    struct timeval user = children.ru_utime, system = children.ru_stime;
    return seconds(CLOCK_PROCESS_CPUTIME_ID) + (double)(user.tv_sec + system.tv_sec) +
           (double)(user.tv_usec + system.tv_usec) / 1e6;
}

static bool goes_on(size_t done)
{
    if (!settings.seconds)
        return done < settings.operations;
    while (settings.cpu_percent && done % 1024 == 0 &&
           cpu_seconds() * 100 > (seconds(CLOCK_MONOTONIC) - began) * (double)settings.cpu_percent)
        nap(50);
    return seconds(CLOCK_MONOTONIC) - began < (double)settings.seconds;
}

static bool audit(void)
{
    return library.markus_audit && granted(library.markus_audit() == 0, "markus_audit");
}

static bool is_quarantined(disguise block)
{
    return library.markus_block_state(reveal(block)) == MARKUS_QUARANTINED;
}

static void empty_every_record(void)
{
    audit();
    for (struct record *record = records; record < records + RECORDS; record++) {
        check(record->state != DANGLING || !library.markus_audit || is_quarantined(record->block),
              "seed %lu: the quarantine has let go of %s", settings.seed, record->why);
        if (record->state == LIVE)
            release(record);
        if (record->state == DANGLING)
            forget(record);
    }
}

static void *work(void *number)
{
    static __thread word in_tls[RECORDS];
    word on_stack[RECORDS];
    random_state = (settings.seed * MOST_WORKERS + (uintptr_t)number) * 0x9e3779b97f4a7c15U;
    must(pipe(own_pipe) == 0);
    pthread_mutex_lock(&rows_lock);
    add_rows(STACK, on_stack, 1);
    add_rows(TLS, in_tls, 1);
    pthread_mutex_unlock(&rows_lock);

    if (pthread_barrier_wait(&barrier))
        dprintf(STDERR_FILENO, "model: running\n");
    for (size_t done = 0; goes_on(done); done++)
        (one_in(settings.fork_one_in) ? go_on_in_a_child : operate)();
    if (pthread_barrier_wait(&barrier)) {
        allow_descriptors(true);
        empty_every_record();
    }
    pthread_barrier_wait(&barrier);
    return NULL;
}

/* The forgotten blocks that are still in quarantine, or -1 if audits fail. */
static int count_stragglers(void)
{
    if (!audit())
        return -1;
    int stragglers = 0;
    for (size_t i = 0; i < COUNT(forgotten); i++)
        stragglers += forgotten[i] && is_quarantined(forgotten[i]);
    return stragglers;
}

static void never_called(union sigval unused)
{
    (void)unused;
}

/* glibc starts a thread for such a timer, without going through pthread_create's wrapper. */
static void start_unannounced_thread(void)
{
    struct sigevent event = {.sigev_notify = SIGEV_THREAD, .sigev_notify_function = never_called};
    timer_t timer;
    granted(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0, "timer_create");
}

static void read_setting(const char *text)
{
    int length = 0;
#define READ(name, fallback, meaning)                                                \
    if (sscanf(text, #name "=%lu%n", &settings.name, &length) == 1 && !text[length]) \
        return;
    SETTINGS(READ)
#define NAME(name, fallback, meaning) "\n  " #name ": " meaning
    fail("cannot understand '%.20s'; the settings are:" SETTINGS(NAME), text);
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++)
        read_setting(argv[i]);
    check(settings.threads - 1 < MOST_WORKERS, "threads must be from 1 to %d", MOST_WORKERS);
    LOOK_UP(markus_audit), LOOK_UP(markus_block_state), LOOK_UP(markus_malloc_noscan);
    LOOK_UP(markus_add_root), LOOK_UP(free_sized);
    places_set_up(library.markus_add_root);
    start_unannounced_thread();

    struct clean_thread workers[MOST_WORKERS];
    must(pthread_barrier_init(&barrier, NULL, settings.threads) == 0);
    began = seconds(CLOCK_MONOTONIC);
    for (size_t i = 0; i < settings.threads; i++)
        await(clean_thread_start(&workers[i], work, (void *)i), nap(1));
    for (size_t i = 0; i < settings.threads; i++)
        clean_thread_join(workers[i]);

    int stragglers = count_stragglers();
    check(stragglers <= MOST_STRAGGLERS || settings.scarce,
          "seed %lu: %d blocks that nothing points to did not come back", settings.seed,
          stragglers);
#define FORMAT(name) "\"" #name "\": %lu, "
#define VALUE(name) tally.name,
    printf("{" TALLIES(FORMAT) "\"stragglers\": %d}\n", TALLIES(VALUE) stragglers);
    return 0;
}
