// Contexts must not drift or multiply, and pools must not hoard memory.
#include "victims.h"

#include <algorithm>
#include <csetjmp>
#include <csignal>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

static void *(*volatile allocator)(size_t) = malloc;

static void touch_and_free(size_t size)
{
    free(memset(allocator(size), 1, size));
}

static void same_site()
{
    EXPECT_REUSE(SIZE, malloc(SIZE), free);
}

static void same_large_site()
{
    EXPECT_REUSE(LARGE, malloc(LARGE), free);
}

static void same_unmapped_site()
{
    EXPECT_REUSE(2 << 20, malloc(2 << 20), free);
}

static std::jmp_buf landing;

NOINLINE static void leave_from(int depth, bool throwing)
{
    touch_and_free(1);
    if (depth)
        leave_from(depth - 1, throwing);
    else if (throwing)
        throw 1;
    else
        std::longjmp(landing, 1);
    after_call = depth;
}

NOINLINE static void *after_leaving(int depth, bool throwing)
{
    try {
        if (!setjmp(landing))
            leave_from(depth, throwing);
    } catch (int) {
        after_call = 0;
    }
    return allocator(SIZE);
}

static void exceptions()
{
    EXPECT_REUSE(SIZE, after_leaving(i % 5, true), free);
}

static void long_jumps()
{
    EXPECT_REUSE(SIZE, after_leaving(i % 5, false), free);
}

// qsort does not set the context between its calls.
static void callbacks()
{
    static int numbers[2000];
    qsort(numbers, COUNT_OF(numbers), sizeof *numbers, [](const void *, const void *) {
        touch_and_free(SIZE);
        return 0;
    });
}

static void signals()
{
    signal(SIGUSR1, [](int) { touch_and_free(SIZE); });
    EXPECT_REUSE(SIZE, (raise(SIGUSR1), malloc(SIZE)), free);
}

NOINLINE static void descend_even(int depth);

NOINLINE static void descend_odd(int depth)
{
    touch_and_free(SIZE);
    descend_even(depth - 1);
    after_call = depth;
}

NOINLINE static void descend_even(int depth)
{
    if (depth > 0)
        descend_odd(depth - 1);
    after_call = depth;
}

static void deep_recursion()
{
    descend_even(10000);
}

static void step(long left);
static void (*volatile next_step)(long) = step;

static void step(long left)
{
    touch_and_free(SIZE);
    if (left) [[clang::musttail]]
        return next_step(left - 1);
}

static void tail_calls()
{
    step(1000000);
}

// At -O2 these are jumps, or the stack would overflow.
NOINLINE long count_odd(long left);

NOINLINE long count_even(long left)
{
    if (left % 1000 == 0)
        touch_and_free(SIZE);
    return left ? count_odd(left - 1) : 0;
}

NOINLINE long count_odd(long left)
{
    return left ? count_even(left - 1) : 1;
}

static void state_machine()
{
    after_call = count_even(10000000);
}

static void *work(void *)
{
    for (volatile int i = 0; i < 10; i++)
        touch_and_free(SIZE);
    return nullptr;
}

static void short_threads()
{
    for (int i = 0; i < 300; i++) {
        pthread_t thread;
        if (pthread_create(&thread, nullptr, work, nullptr) || pthread_join(thread, nullptr))
            abort();
    }
}

// The compiler cannot see this recursion, so each depth is a context.
static void (*volatile hidden_descent)(int, void (*)());

static void descend_unseen(int depth, void (*action)())
{
    action();
    if (depth)
        hidden_descent(depth - 1, action);
    after_call = depth;
}

static void in_contexts(int count, void (*action)())
{
    hidden_descent = descend_unseen;
    descend_unseen(count - 1, action);
}

static void too_many_contexts()
{
    in_contexts(20000, [] { touch_and_free(SIZE); });
}

static long mebibytes(int field)
{
    long pages[2];
    FILE *file = fopen("/proc/self/statm", "r");
    if (!file || fscanf(file, "%ld %ld", &pages[0], &pages[1]) != 2)
        abort();
    fclose(file);
    return pages[field] * getpagesize() >> 20;
}

// Each context in turn fills 4 MiB and frees it. Prints the most that was resident.
template <size_t size> static void phases()
{
    static long most;
    in_contexts(40, [] {
        static void *blocks[(4 << 20) / size];
        for (void *&block : blocks)
            block = memset(allocator(size), 1, size);
        most = std::max(most, mebibytes(1));
        for (void *&block : blocks) {
            free(block);
            block = nullptr;
        }
        markus_audit();
    });
    printf("%ld\n", most);
}

static void small_phases()
{
    phases<200>();
}

static void large_phases()
{
    phases<50000>();
}

// Frees 1 GiB in blocks that die at once, but for one in `kept_every`. Prints how many MiB were
// resident, and over how many the addresses spread.
template <int kept_every> static void scratch()
{
    static void *volatile survivors[200];
    uint64_t least = UINT64_MAX, most = 0;
    for (volatile int i = 1; i <= 250000; i++) {
        char *block = static_cast<char *>(allocator(4000));
        if (block[0] || block[3999])
            abort();
        block[0] = block[3999] = 1;
        least = std::min(least, place_of(block));
        most = std::max(most, place_of(block));
        if (i % kept_every)
            free(block);
        else
            survivors[i / kept_every] = block;
    }
    for (void *survivor : survivors)
        if (survivor && *static_cast<char *>(survivor) != 1)
            abort();
    printf("%ld %lu\n", mebibytes(1), (most - least) >> 20);
}

static void brief_blocks()
{
    scratch<1000000>();
}

static void rare_survivors()
{
    scratch<2000>();
}

// Frees 4 GiB in all, and prints by how many MiB the addresses spread.
static void large_churn()
{
    uint64_t least = UINT64_MAX, most = 0;
    for (volatile int i = 0; i < 2000; i++) {
        size_t size = (size_t)(1 + i % 3) << 20;
        char *block = static_cast<char *>(allocator(size));
        for (size_t quarter = 0; quarter < 4; quarter++)
            block[size / 4 * quarter] = 1;
        least = std::min(least, place_of(block));
        most = std::max(most, place_of(block));
        free(block);
        if (i % 16 == 0)
            markus_audit();
    }
    printf("%lu\n", (most - least) >> 20);
}

static void *churn_until_exit(void *)
{
    for (;;)
        in_contexts(50, [] { touch_and_free(SIZE + after_call * 40); });
}

static void forks()
{
    pthread_t thread;
    if (pthread_create(&thread, nullptr, churn_until_exit, nullptr))
        abort();
    for (int i = 0, status; i < 20; i++) {
        if (!fork()) {
            same_site();
            _exit(pthread_create(&thread, nullptr, work, nullptr) || pthread_join(thread, nullptr));
        }
        if (wait(&status) < 0 || status)
            abort();
    }
}

static void waiting()
{
    puts("ready");
    fflush(stdout);
    pause();
}

/* clang-format off */
#define ALL(X) \
    X(same_site) X(same_large_site) X(same_unmapped_site) X(exceptions) X(long_jumps) \
    X(callbacks) X(signals) X(deep_recursion) X(tail_calls) X(short_threads) \
    X(too_many_contexts) X(small_phases) X(large_phases) X(large_churn) X(forks) X(brief_blocks) X(rare_survivors) X(state_machine) X(waiting)
/* clang-format on */
SCENARIOS_MAIN(ALL)
