/* Heap misuse ends the process with a signal, and never corrupts the allocator. */
#include "victims.h"

static void *volatile block;

static int status_after(void (*misuse)(size_t), size_t size)
{
    pid_t child = fork();
    if (child == 0) {
        misuse(size);
        _exit(0);
    }
    return wait_status(child);
}

static void expect_signal(void (*misuse)(size_t), size_t size, int expected)
{
    int status = status_after(misuse, size);
    check(WIFSIGNALED(status) && WTERMSIG(status) == expected,
          "size %zu: wait status %#x, not SIG%s", size, status, sigabbrev_np(expected));
}

static void expect_abort_at_every_size(void (*misuse)(size_t))
{
    for (size_t i = 0; i < COUNT(victim_sizes); i++)
        expect_signal(misuse, victim_sizes[i], SIGABRT);
    expect_signal(misuse, 4 * MIB, SIGABRT);
}

static void free_twice(size_t size)
{
    free(block = malloc(size));
    free(block);
}

CASE(double_free)
{
    expect_abort_at_every_size(free_twice);
}

static void free_twice_far_apart(size_t size)
{
    free(block = malloc(size));
    for (size_t i = 0; i < 100000 && i * size < 200 * MIB / churn_divisor; i++) {
        void *other = opaque(malloc(size));
        if (i % 100)
            free(other);
    }
    for (size_t i = 0; i < 1000; i++)
        opaque(malloc(size));
    free(block);
}

CASE(late_double_free)
{
    expect_abort_at_every_size(free_twice_far_apart);
}

static void *free_block(void *unused)
{
    free(block);
    return unused;
}

static void free_in_two_threads(size_t size)
{
    block = malloc(size);
    join(start(free_block, NULL));
    free(block);
}

CASE(cross_thread_double_free)
{
    expect_abort_at_every_size(free_in_two_threads);
}

static void free_interior(size_t size)
{
    free(opaque((char *)malloc(size + 32) + 16));
}

CASE(interior_free)
{
    expect_abort_at_every_size(free_interior);
}

static void free_local(size_t size)
{
    free(opaque(&size));
}

CASE(stack_free)
{
    expect_signal(free_local, 0, SIGABRT);
}

static void realloc_freed(size_t size)
{
    free(block = malloc(size));
    block = realloc(block, size);
}

CASE(realloc_after_free)
{
    expect_abort_at_every_size(realloc_freed);
}

static void read_freed(size_t size)
{
    free(block = filled(size, 1));
    (void)((volatile char *)block)[size / 2];
}

CASE(large_use_after_free)
{
    expect_signal(read_freed, MIB, SIGSEGV);
}

static void scribble_on_freed(size_t size)
{
    static word target[16], stale[VICTIMS];
    for (size_t i = 0; i < VICTIMS; i++)
        stale[i] = (uintptr_t)malloc(size);
    for (size_t i = 0; i < VICTIMS; i++)
        free((void *)stale[i]);
    for (size_t i = 0; i < VICTIMS; i++) {
        for (size_t w = 0; w < size / sizeof(word); w++)
            ((word *)stale[i])[w] = (uintptr_t)target;
        stale[i] = 0;
    }
    for (int i = 0; i < 2000000; i++) {
        void *fresh = calloc(1, size);
        check(fresh != (void *)target, "a write to a freed block steered calloc");
        check(holds(fresh, size, 0), "a write to a freed block reached calloc");
        free(fresh);
    }
}

/* No link lives in a freed block, so writing to one cannot steer malloc. Aborting is fine. */
CASE(write_after_free)
{
    int status = status_after(scribble_on_freed, 64);
    check(!status || (WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT), "wait status %#x",
          status);
}

CASE(old_contents_leak)
{
    for (size_t i = 0; i < 100000 / churn_divisor; i++) {
        size_t size = i % 1000 ? victim_sizes[i % 7] : 300000 * (1 + i / 1000 % 8);
        void *fresh = opaque(malloc(size));
        check(holds(fresh, size, 0), "a block of %zu bytes showed old contents", size);
        free(opaque(memset(fresh, 0x5a, size)));
    }
}
