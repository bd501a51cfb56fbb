/* Small programs whose statistics and output the tests read. */
#include "lists.h"
#include "victims.h"
#include <malloc.h>

CASE(churn)
{
    churn(64 * MIB);
}

CASE(churn_then_underscore_exit)
{
    churn(64 * MIB);
    _exit(0);
}

CASE(churn_then_capital_exit)
{
    churn(64 * MIB);
    _Exit(0);
}

static void churn_a_little(void)
{
    churn(16 * MIB);
}

CASE(churn_in_parent_and_child)
{
    churn(64 * MIB);
    reap(fork_to(churn_a_little), "the child");
}

CASE(churn_beside_live_blocks)
{
    keep_alive(32 * MIB);
    churn(256 * MIB);
}

CASE(churn_beside_pointer_free_blocks)
{
    for (int i = 0; i < 64; i++)
        filled(MIB, 7);
    churn(512 * MIB);
}

/* Pointers pin 16 MiB, and go on doing so. */
CASE(pin_freed_blocks)
{
    static word pinned[4096];
    for (size_t i = 0; i < COUNT(pinned); i++)
        free((void *)(pinned[i] = (uintptr_t)filled(4000, 1)));
    plant(pinned);
    free_victims();
    churn_divisor = 16;
    expect_no_reuse();
}

/* Prints how many blocks of a second size lie where blocks of the first once did. */
CASE(change_size)
{
    static word pages[4096];
    size_t reused = 0, count = 0;
    struct node *list = build_list(100, 32 * MIB);
    for (struct node *node = list; node && count < COUNT(pages); node = node->next) {
        if (!count || pages[count - 1] != (uintptr_t)node >> 12)
            pages[count++] = (uintptr_t)node >> 12;
    }
    free_list(list);
    for (int i = 0; i < 20000; i++) {
        uintptr_t page = (uintptr_t)filled(2000, 1) >> 12;
        for (size_t at = 0; at < count; at++)
            reused += pages[at] == page;
    }
    printf("%zu\n", reused);
}

/* Prints the MiB that are resident soon after much has been freed. */
CASE(shrink)
{
    free_list(build_list(120, 200 * MIB));
    for (int i = 0; i < 400 && status_bytes("VmRSS:") > 64 * MIB; i++)
        nap(10);
    printf("%zu\n", status_bytes("VmRSS:") / MIB);
}

/* Leaves as soon as memory begins to go back to the kernel, and prints how many bytes have. */
CASE(exit_while_shrinking)
{
    free_list(build_list(120, 200 * MIB));
    size_t before = status_bytes("VmRSS:"), now = before;
    for (int i = 0; i < 20000 && now + 16 * MIB > before; i++) {
        usleep(200);
        now = status_bytes("VmRSS:");
    }
    printf("%zu\n", now < before ? before - now : 0);
}

/* Prints the page faults that it took to use many large blocks in turn. */
CASE(cycle_large_blocks)
{
    struct rusage usage;
    for (int i = 0; i < 100; i++)
        free(filled(MIB + MIB / 2, 1));
    must(getrusage(RUSAGE_SELF, &usage) == 0);
    printf("%ld\n", usage.ru_minflt);
}

static void print_file(const char *path)
{
    FILE *file = fopen(path, "r");
    must(file);
    for (int c; (c = getc(file)) != EOF;)
        putchar(c);
}

CASE(print_mappings_of_large_heap)
{
    keep_alive(128 * MIB);
    churn(64 * MIB);
    print_file("/proc/self/smaps");
}

/* Runs the workload that its argument names, while pointers hold freed blocks. */
CASE(holding)
{
    static word pointers[VICTIMS];
    struct test_case *workload = all_cases;
    while (workload && strcmp(workload->name, case_argument) != 0)
        workload = workload->next;
    must(workload);
    plant(pointers);
    free_victims();
    workload->body();
    churn_divisor = 8;
    expect_no_reuse();
    must(pointers[0]);
}

CASE(malloc_info)
{
    keep_alive(MIB);
    must(malloc_info(1, stdout) != 0 && malloc_info(0, stdout) == 0);
}

CASE(malloc_stats)
{
    free(filled(MIB, 1));
    malloc_stats();
}
