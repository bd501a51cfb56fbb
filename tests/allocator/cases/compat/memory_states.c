/* Memory that is locked, truncated, guarded, kept from children or scarce. */
#include "bystander.h"
#include "kernel_features.h"
#include "victims.h"
#include <dlfcn.h>
#include <malloc.h>

/* Locking must not make the allocator's reserves of address space resident. */
CASE(mlockall)
{
    size_t before = peak_rss();
    struct rlimit limit;
    must(getrlimit(RLIMIT_MEMLOCK, &limit) == 0);
    need((geteuid() == 0 || limit.rlim_cur > GIB) && mlockall(MCL_CURRENT | MCL_FUTURE) == 0);
    expect_full_service();
    for (int i = 0; i < 50; i++) {
        void *block = calloc(1, 2 * MIB);
        check(block && holds(block, 2 * MIB, 0), "calloc() gave a dirty block");
        free(opaque(memset(block, 1, 2 * MIB)));
    }
    check(peak_rss() - before < 512 * MIB, "RSS grew to %zu MiB", peak_rss() / MIB);
}

/* Some kernels miscount when locked pages are moved and their old addresses kept. */
CASE(locked_blocks_grow)
{
    need(geteuid() == 0 && mlockall(MCL_CURRENT | MCL_FUTURE) == 0);
    for (int i = 0; i < 20; i++) {
        void *block = filled(2 * MIB, 1), *neighbour = filled(2 * MIB, 2);
        must((block = realloc(block, 8 * MIB)) && holds(block, 2 * MIB, 1));
        free(block);
        free(neighbour);
    }
    size_t locked = status_bytes("VmLck:");
    check(locked <= status_bytes("VmSize:"), "%zu MiB count as locked", locked / MIB);
    churn_bounded();
}

/* Discarding locked pages fails, so they do not come back as zeroes by themselves. */
CASE(locked_blocks_are_freed)
{
    for (int i = 0; i < 60; i++) {
        size_t size = 16 * KIB << i % 8;
        void *block = calloc(1, size);
        check(block && holds(block, size, 0), "calloc(%zu) gave a dirty block", size);
        need(mlock(memset(block, 1, size), PAGE) == 0);
        free(block);
        churn(8 * MIB);
    }
}

CASE(files_are_truncated_during_audits)
{
    int file = scratch_file(0);
    char *own = mmap(NULL, MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE, file, 0);
    must(own != MAP_FAILED);
    start_churning();
    for (int i = 0; i < 300; i++) {
        must(ftruncate(file, MIB) == 0);
        memset(own, 1, MIB);
        must(ftruncate(file, 0) == 0);
    }
    stop_churning();
    expect_full_service();
}

static char *advised[3];

static void advise_each_kind(int advice)
{
    advised[0] = map_anonymous(2 * PAGE, MAP_PRIVATE);
    advised[1] = memalign(PAGE, 2 * PAGE);
    advised[2] = memalign(PAGE, 2 * MIB);
    for (size_t i = 0; i < COUNT(advised); i++)
        need(madvise(memset(advised[i], 'a', 2 * PAGE), PAGE, advice) == 0);
    churn(100 * MIB);
}

/* The child has holes in live blocks, as with buffers that are registered for RDMA. */
CASE(dontfork)
{
    advise_each_kind(MADV_DONTFORK);
    reap(fork_to(expect_full_service), "the child");
    for (size_t i = 0; i < COUNT(advised); i++)
        must(holds(advised[i], 2 * PAGE, 'a'));
}

static void expect_wiped(void)
{
    expect_full_service();
    for (size_t i = 0; i < COUNT(advised); i++)
        must(holds(advised[i], PAGE, 0) && holds(advised[i] + PAGE, PAGE, 'a'));
}

CASE(wipeonfork)
{
    advise_each_kind(MADV_WIPEONFORK);
    reap(fork_to(expect_wiped), "the child");
}

/* Unlike mprotect, these guards do not show in /proc/self/maps. */
CASE(guard_regions)
{
    advise_each_kind(GUARD_INSTALL);
    expect_full_service();
    int file = scratch_file(0);
    for (size_t i = 0; i < COUNT(advised); i++) {
        check(write(file, advised[i], 1) == -1 && errno == EFAULT, "guard %zu was removed", i);
        must(madvise(advised[i], PAGE, GUARD_REMOVE) == 0 && holds(advised[i] + PAGE, PAGE, 'a'));
    }
}

/* The pagemap calls these pages swapped. Counted as roots, they would put audits off. */
CASE(large_guard_region)
{
    enum { ENTRY_IS_GUARD = 58 };
    char *start = map_anonymous(4 * GIB, MAP_PRIVATE | MAP_NORESERVE);
    need(madvise(start, 4 * GIB, GUARD_INSTALL) == 0);
    uint64_t entry = 0;
    int pagemap = open("/proc/self/pagemap", O_RDONLY);
    off_t offset = (off_t)((uintptr_t)start / PAGE * sizeof entry);
    need(pread(pagemap, &entry, sizeof entry, offset) > 0 && (entry >> ENTRY_IS_GUARD & 1));
    churn_bounded();
}

CASE(blocks_are_protected_during_audits)
{
    char *block = memalign(PAGE, 4 * MIB);
    start_churning();
    for (int i = 0; i < 300; i++) {
        memset(block, i, 4 * MIB);
        must(mprotect(block, 4 * MIB, PROT_NONE) == 0);
        usleep(300);
        must(mprotect(block, 4 * MIB, PROT_READ | PROT_WRITE) == 0 && holds(block, 4 * MIB, i));
    }
    stop_churning();
    churn_bounded();
}

/* The kernel lets only one userfaultfd have a range, and the program's comes first. */
CASE(program_registers_userfaultfd_late)
{
    advise_each_kind(MADV_NORMAL);
    int faults = open_userfaultfd(0);
    for (size_t i = 0; i < COUNT(advised); i++) {
        check(register_faults(faults, advised[i], 2 * PAGE, UFFDIO_REGISTER_MODE_MISSING) == 0,
              "registering range %zu: %m", i);
    }
    expect_full_service();
}

/* Leaves the process a few mappings short of the kernel's limit. */
static void use_up_mappings(size_t spare)
{
    char text[32];
    size_t limit = strtoul(read_text("/proc/sys/vm/max_map_count", text, sizeof text), NULL, 10);
    if (!limit || limit > 100000)
        skip("vm.max_map_count is %zu", limit);
    char *start = mmap(NULL, 2 * limit * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    size_t page = 1;
    while (mprotect(start + page * PAGE, PAGE, PROT_READ) == 0)
        page += 2;
    must(errno == ENOMEM && munmap(start, (spare | 1) * PAGE) == 0);
}

/* Reading so long a list of mappings is slow, so audits may be few. */
CASE_WITH(near_the_mapping_limit, "ratio=4,floor=32M")
{
    static word globals[VICTIMS];
    static void *large[64];
    churn(GIB); /* so that audits of the mode's own kind have run */
    use_up_mappings(40);
    for (size_t i = 0; i < COUNT(large); i++)
        large[i] = filled(MIB, (int)i);
    for (size_t i = 0; i < COUNT(large); i += 2)
        free(large[i]);
    expect_held_in(globals);
    for (size_t i = 1; i < COUNT(large); i += 2)
        must(holds(large[i], MIB, (int)i));
}

/* Freed blocks that stay pointed to must not keep the process's last mappings. */
CASE_WITH(held_blocks_give_mappings_back, "ratio=4,floor=32M")
{
    static void *volatile large[64];
    churn(2 * GIB); /* so that audits of the mode's own kind have run */

    /* Or the background thread might audit meanwhile, and the loop below take what it gave back. */
    int (*audit)(void) = dlsym(RTLD_DEFAULT, "markus_audit");
    must(!audit || audit() == 0);
    for (size_t i = 0; i < COUNT(large); i++)
        large[i] = filled(2 * MIB, 1);
    use_up_mappings(40);
    for (size_t i = 0; i < COUNT(large); i += 2)
        free(large[i]);
    /* A shared mapping never joins a neighbour. */
    while (mmap(NULL, PAGE, PROT_READ, MAP_SHARED | MAP_ANONYMOUS, -1, 0) != MAP_FAILED)
        continue;
    malloc_trim(0);
    for (int i = 0; i < 16; i++)
        map_anonymous(PAGE, MAP_SHARED);
}

/* As `ulimit -v` in a shell does, long after the allocator has reserved whatever it reserves. */
CASE(address_limit_set_late)
{
    churn(100 * MIB);
    must(setrlimit(RLIMIT_AS, &(struct rlimit){2 * GIB, 2 * GIB}) == 0);
    map_anonymous(256 * MIB, MAP_PRIVATE);
    for (int i = 0; i < 40; i++) {
        void *block = opaque(malloc(256 * MIB));
        check(block, "malloc() refused block %d of 256 MiB", i);
        free(block);
    }
    expect_full_service();
}

CASE(data_limit)
{
    must(setrlimit(RLIMIT_DATA, &(struct rlimit){GIB, GIB}) == 0);
    for (int i = 0; i < 40; i++) {
        void *block = opaque(malloc(128 * MIB));
        check(block, "malloc() refused block %d of 128 MiB", i);
        free(block);
    }
    expect_full_service();
}
