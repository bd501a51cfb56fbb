/* One action for each defence of the hardened heap. The argument is a size. Those that misuse a
 * block print its address first. */
#include "filters.h"
#include "kernel_features.h"
#include "table.h"

#include <malloc.h>
#include <markus.h>

static char *volatile block;

static size_t size(void)
{
    return strtoul(case_argument, NULL, 10);
}

static char *announced(void)
{
    block = filled(size(), 1);
    dprintf(STDOUT_FILENO, "%p\n", block);
    return block;
}

static void survive(void)
{
    syscall(SYS_exit_group, 0); /* without the checks at exit */
}

CASE(overflow_then_free)
{
    announced()[size()] = 0;
    free(block);
}

CASE(overflow_then_realloc)
{
    announced()[size() + 2] = 'A';
    block = realloc(block, size() - 1);
}

/* The byte before the start of a page is not checked. */
CASE(underflow_then_free)
{
    do
        block = filled(size(), 1);
    while ((uintptr_t)block % 4096 == 0);
    dprintf(STDOUT_FILENO, "%p\n", block);
    block[-1] = 'A';
    free(block);
}

CASE(write_then_audit)
{
    free(announced());
    block[20] = 1;
    markus_audit();
    survive();
}

static void *write_and_audit(void *unused)
{
    struct markus_stats stats;
    markus_audit();
    markus_get_stats(&stats, sizeof stats);
    must(stats.concurrent_audits > 0);
    free(announced());
    block[20] = 1;
    markus_audit();
    survive();
    return unused;
}

CASE(write_then_concurrent_audit)
{
    write_and_audit(NULL);
}

static void *outlive_main(void *main_thread)
{
    pthread_join((pthread_t)main_thread, NULL);
    return write_and_audit(NULL);
}

CASE(write_then_concurrent_audit_without_main)
{
    pthread_t thread;
    must(!pthread_create(&thread, NULL, outlive_main, (void *)pthread_self()));
    pthread_exit(NULL);
}

CASE(write_then_exit)
{
    free(announced());
    block[20] = 1;
}

/* No audit can see these pointers, so only the check in malloc is left. */
CASE(write_after_release)
{
    static volatile uintptr_t hidden[20];
    for (size_t i = 0; i < COUNT(hidden); i++)
        hidden[i] = ~(uintptr_t)malloc(size());
    for (size_t i = 0; i < COUNT(hidden); i++)
        free((void *)~hidden[i]);
    markus_audit();
    block = (char *)~hidden[COUNT(hidden) / 2];
    must(markus_block_state(block) == MARKUS_NOT_OURS);
    dprintf(STDOUT_FILENO, "%p\n", block);
    block[20] = 1;
    for (int i = 0; i < 100000; i++)
        opaque(malloc(size()));
    survive();
}

CASE(exact_sizes)
{
    char *grown = NULL;
    for (size_t bytes = 1, before = 0; bytes < 8 * MIB; before = bytes, bytes += 1 + bytes / 9) {
        grown = realloc(grown, bytes);
        must(holds(grown, before, 7) && malloc_usable_size(grown) == bytes);
        memset(grown, 7, bytes);
        for (size_t alignment = 16; alignment <= 64 * KIB; alignment *= 4) {
            void *aligned = memalign(alignment, bytes);
            must((uintptr_t)aligned % alignment == 0 && malloc_usable_size(aligned) == bytes);
            free(memset(aligned, 1, bytes));
        }
        void *zeroed = calloc(bytes, 1);
        must(holds(zeroed, bytes, 0));
        free(zeroed);
    }
    for (size_t bytes = 4 * MIB; bytes; bytes -= 1 + bytes / 9) {
        grown = realloc(grown, bytes);
        must(holds(grown, bytes, 7) && malloc_usable_size(grown) == bytes);
    }
    free(grown);
}

CASE(print_canaries)
{
    for (int i = 0; i < 100; i++) {
        uint64_t canary;
        memcpy(&canary, (char *)filled(size(), 1) + size(), sizeof canary);
        printf("%lu\n", (unsigned long)canary);
    }
}

static void print_addresses(size_t count)
{
    static uintptr_t addresses[1000];
    for (size_t i = 0; i < count; i++)
        addresses[i] = (uintptr_t)malloc(size());
    for (size_t i = 0; i < count; i++)
        dprintf(STDOUT_FILENO, "%lu%c", (unsigned long)addresses[i], i + 1 < count ? ' ' : '\n');
}

CASE(print_addresses)
{
    print_addresses(1000);
}

/* Two children that start from the same heap. */
CASE(print_addresses_in_children)
{
    opaque(malloc(size()));
    for (int i = 0; i < 2; i++) {
        if (fork() == 0) {
            print_addresses(30);
            _exit(0);
        }
        wait(NULL);
    }
}

static bool is_readable(const char *address)
{
    static int ends[2];
    char byte;
    must(ends[1] || pipe(ends) == 0);
    return write(ends[1], address, 1) == 1 && read(ends[0], &byte, 1) == 1;
}

/* Prints how many stretches that fault lie among 32 MiB of blocks. */
CASE(count_gaps)
{
    uintptr_t lowest = UINTPTR_MAX, highest = 0;
    for (size_t bytes = 0; bytes < 32 * MIB; bytes += size()) {
        uintptr_t address = (uintptr_t)malloc(size());
        lowest = address < lowest ? address : lowest;
        highest = address > highest ? address : highest;
    }
    int gaps = 0;
    for (uintptr_t at = lowest + PAGE; at < highest; at += PAGE)
        gaps += is_readable((char *)at - PAGE) && !is_readable((char *)at);
    printf("%d\n", gaps);
}

/* Prints how many of 20 blocks have a page that faults close by on both sides. */
CASE(count_fenced)
{
    char *blocks[20];
    int fenced = 0;
    for (size_t i = 0; i < COUNT(blocks); i++)
        blocks[i] = filled(size(), 1);
    for (size_t i = 0; i < COUNT(blocks); i++)
        fenced += !is_readable(blocks[i] - (uintptr_t)blocks[i] % PAGE - 1) &&
                  !is_readable(blocks[i] + size() + PAGE);
    printf("%d\n", fenced);
}

/* As before Linux 6.13. */
static void refuse_light_guards(void)
{
    filter_call(SYS_madvise, GUARD_INSTALL, SECCOMP_RET_ERRNO | EINVAL);
}

/* Far more guards come and go first than may exist at a time. */
CASE(count_fenced_on_old_kernel)
{
    refuse_light_guards();
    for (int i = 0; i < 5000; i++)
        free(opaque(malloc(size())));
    case_count_fenced();
}

/* Prints the number of mappings beside more large blocks than the kernel allows mappings. */
CASE(count_mappings_on_old_kernel)
{
    refuse_light_guards();
    for (int i = 0; i < 40000; i++)
        must(malloc(size()));
    FILE *maps = fopen("/proc/self/maps", "r");
    int lines = 0;
    for (int c; (c = getc(maps)) != EOF;)
        lines += c == '\n';
    printf("%d\n", lines);
}
