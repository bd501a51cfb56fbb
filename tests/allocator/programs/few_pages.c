/* A huge mapping with a few pages, where the kernel is slow or unable to say which. They hold their
 * blocks, and the rest is neither read nor asked about. */
#include "filters.h"
#include "kernel_features.h"
#include "victims.h"
#include <dlfcn.h>
#include <malloc.h>

static char *reserve(size_t size)
{
    char *start = map_anonymous(size, MAP_PRIVATE | MAP_NORESERVE);
    churn_divisor = 8;
    plant((word *)(start + size / 8 * 5));
    return start;
}

static size_t bytes_read(void)
{
    char text[512];
    return strtoul(read_text("/proc/self/io", text, sizeof text) + strlen("rchar:"), NULL, 10);
}

CASE(without_pagemap_scan)
{
    enum { PAGEMAP_BYTES_PER_GIB = 2 * MIB, SIZE_GIB = 64 };
    filter_call(SYS_ioctl, ANY_USE, SECCOMP_RET_ERRNO | ENOTTY);
    must(mmap(NULL, 256 * GIB, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
    reserve(SIZE_GIB * GIB);
    free_and_expect_no_reuse();
    check(bytes_read() < 2 * (size_t)SIZE_GIB * PAGEMAP_BYTES_PER_GIB,
          "audits read %zu MiB of /proc", bytes_read() / MIB);
}

static char *shared_with_child;

static void read_every_piece(void)
{
    for (size_t at = 0; at < 4 * GIB; at += MIB)
        opaque((void *)(uintptr_t)shared_with_child[at]);
}

/* For a library that finds no pagemap. Reading a page here costs only its page table. */
CASE(with_a_mincore_that_says_nothing)
{
    filter_call(SYS_mincore, ANY_USE, SECCOMP_RET_ERRNO | 0);
    shared_with_child = reserve(4 * GIB);
    free_and_expect_no_reuse();
    check(status_bytes("VmPTE:") < 4 * MIB, "untouched pages were read");
    reap(fork_to(read_every_piece), "a child");
}

CASE(above_48_bits)
{
    void *high = (void *)((uintptr_t)1 << 51);
    if (mmap(high, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != high)
        skip("this machine has no addresses above 48 bits");
    expect_held_in(high);
}

/* The faults of the heap's own pages go to a server that never answers. */
CASE(missing_pages_of_the_heap)
{
    enum { SIZE = 30000 };
    char *block = opaque(malloc(SIZE)), *page = block + 2 * PAGE - (uintptr_t)block % PAGE;
    must(madvise(page, PAGE, MADV_DONTNEED) == 0);
    must(register_faults(open_userfaultfd(0), page, PAGE, UFFDIO_REGISTER_MODE_MISSING) == 0);
    churn(64 * MIB);
}

/* Arming a missing page leaves a mark that the kernel reports as a page in swap. */
static void hold_beside_armed_missing_pages(char *start, size_t size)
{
    int faults = open_userfaultfd(FEATURE_WP_UNPOPULATED | FEATURE_WP_ASYNC);
    must(madvise(start, size, MADV_DONTNEED) == 0);
    churn_divisor = 8;
    plant((word *)(start + size / 2));
    need(!register_faults(faults, start, size,
                          UFFDIO_REGISTER_MODE_MISSING | UFFDIO_REGISTER_MODE_WP));
    struct uffdio_writeprotect arm = {{(uintptr_t)start, size}, UFFDIO_WRITEPROTECT_MODE_WP};
    must(ioctl(faults, UFFDIO_WRITEPROTECT, &arm) == 0);
    free_and_expect_no_reuse();
}

CASE(armed_missing_pages)
{
    hold_beside_armed_missing_pages(map_anonymous(4 * MIB, MAP_PRIVATE), 4 * MIB);
}

CASE(armed_missing_pages_of_the_heap)
{
    hold_beside_armed_missing_pages(aligned_alloc(PAGE, 4 * MIB), 4 * MIB);
}

CASE(missing_pages_of_an_added_root)
{
    int (*add_root)(void *, size_t) = dlsym(RTLD_DEFAULT, "markus_add_root");
    char *start = map_anonymous(MIB, MAP_SHARED);
    churn_divisor = 8;
    plant((word *)(start + MIB / 2));
    need(!register_faults(open_userfaultfd(0), start, MIB, UFFDIO_REGISTER_MODE_MISSING));
    must(add_root && add_root(start, MIB) == 0);
    free_and_expect_no_reuse();
}

static void *hear_of_removals(void *faults)
{
    for (struct uffd_msg message; read((int)(intptr_t)faults, &message, sizeof message) > 0;)
        if (message.event == UFFD_EVENT_PAGEFAULT)
            ioctl(
                (int)(intptr_t)faults, UFFDIO_ZEROPAGE,
                &(struct uffdio_zeropage){.range = {message.arg.pagefault.address & -PAGE, PAGE}});
    return NULL;
}

/* Whoever drops one of these pages waits for a thread of the program's, which a stop holds up. */
CASE(watched_pages_of_held_blocks)
{
    enum { SIZE = 16000 };
    static char *volatile blocks[200];
    int faults = open_userfaultfd(UFFD_FEATURE_EVENT_REMOVE);
    start(hear_of_removals, (void *)(intptr_t)faults);
    for (size_t i = 0; i < COUNT(blocks); i++) {
        blocks[i] = filled(SIZE, 1);
        char *page = blocks[i] - (uintptr_t)blocks[i] % PAGE;
        must(
            !register_faults(faults, page, (SIZE / PAGE + 1) * PAGE, UFFDIO_REGISTER_MODE_MISSING));
    }
    for (size_t i = 0; i < COUNT(blocks); i++)
        free(blocks[i]);
    malloc_trim(0);
    churn(64 * MIB);
}
