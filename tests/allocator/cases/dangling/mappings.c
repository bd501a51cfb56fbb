/* The only pointers are in a private mapping that the program wrote. */
#include "kernel_features.h"
#include "victims.h"

static word *new_pages(size_t count)
{
    return map_anonymous(count * PAGE, MAP_PRIVATE);
}

static word *page_of(word *start, size_t index)
{
    return start + index * PAGE / sizeof(word);
}

static word *map_file(int file, size_t pages)
{
    word *start = mmap(NULL, pages * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE, file, 0);
    must(start != MAP_FAILED);
    return start;
}

static void expect_held_under(word *place, int protection)
{
    plant(place);
    must(mprotect((void *)place, PAGE, protection) == 0);
    free_and_expect_no_reuse();
}

CASE(private_mapping)
{
    expect_held_in(new_pages(1));
}

CASE(made_by_raw_system_call)
{
    churn(100 * MIB);
    long start =
        syscall(SYS_mmap, NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0L);
    must(start != -1);
    expect_held_in((word *)start);
}

CASE(program_break)
{
    expect_held_in(sbrk(4096));
}

CASE(read_only_mapping)
{
    expect_held_under(new_pages(1), PROT_READ);
}

CASE(generated_code)
{
    expect_held_under(new_pages(1), PROT_READ | PROT_EXEC);
}

/* The hardware lets a program read what it may write. */
CASE(write_only_mapping)
{
    expect_held_under(new_pages(1), PROT_WRITE);
}

/* The page comes back into view without being written. */
CASE(accessible_again)
{
    word *place = new_pages(1);
    plant(place);
    must(mprotect((void *)place, PAGE, PROT_NONE) == 0);
    churn(100 * MIB);
    must(mprotect((void *)place, PAGE, PROT_READ) == 0);
    free_and_expect_no_reuse();
}

CASE(written_file_mapping)
{
    expect_held_in(page_of(map_file(scratch_file(8 * PAGE), 8), 5));
}

CASE(written_file_mapping_now_read_only)
{
    expect_held_under(map_file(scratch_file(PAGE), 1), PROT_READ);
}

CASE(private_mapping_of_dev_zero)
{
    expect_held_in(map_file(open("/dev/zero", O_RDONLY), 1));
}

/* Reading the lost pages would raise SIGBUS. */
CASE(truncated_file_mapping)
{
    int file = scratch_file(64 * PAGE);
    word *place = memset((void *)map_file(file, 64), 1, 64 * PAGE);
    churn(20 * MIB);
    must(ftruncate(file, PAGE) == 0);
    expect_held_in(place);
    churn_bounded();
}

CASE(far_into_sparse_mapping)
{
    char *sparse = mmap(NULL, 64 * GIB, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    need(sparse != MAP_FAILED);
    expect_held_in((word *)(sparse + 41 * GIB));
}

CASE(huge_page)
{
    char *start = map_anonymous(6 * MIB, MAP_PRIVATE);
    need(madvise(start, 6 * MIB, MADV_HUGEPAGE) == 0);
    expect_held_in((word *)(start + 3 * MIB));
}

CASE(paged_out)
{
    word *place = new_pages(1);
    plant(place);
    need(madvise((void *)place, PAGE, MADV_PAGEOUT) == 0);
    free_and_expect_no_reuse();
}

CASE(left_out_of_core_dumps)
{
    word *place = new_pages(1);
    must(madvise((void *)place, PAGE, MADV_DONTDUMP) == 0);
    expect_held_in(place);
}

/* In the child the page is shared with the parent, and never written. */
CASE(inherited_by_child)
{
    plant(new_pages(1));
    churn(20 * MIB);
    reap(fork_to(free_and_expect_no_reuse), "the child");
}

CASE(between_guard_regions)
{
    word *start = memset((void *)new_pages(3), 1, 3 * PAGE);
    need(madvise((void *)start, PAGE, GUARD_INSTALL) == 0);
    must(madvise((void *)page_of(start, 2), PAGE, GUARD_INSTALL) == 0);
    expect_held_in(page_of(start, 1));
    churn_bounded();
}

CASE(beside_guard_page_in_block)
{
    word *block = aligned_alloc(PAGE, 4 * PAGE);
    must(mprotect((void *)page_of(block, 1), PAGE, PROT_NONE) == 0);
    expect_held_in(page_of(block, 2));
}

static int keyed(word *place)
{
    int key = pkey_alloc(0, 0);
    need(key >= 0);
    must(pkey_mprotect((void *)place, PAGE, PROT_READ | PROT_WRITE, key) == 0);
    return key;
}

/* Signal handlers and threads that started earlier lack the key. */
CASE(under_protection_key)
{
    word *place = new_pages(1);
    churn(20 * MIB);
    keyed(place);
    expect_held_in(place);
    churn_bounded();
}

/* A program opens a key for a few instructions at a time, with no system call. */
CASE(under_closed_protection_key)
{
    word *place = aligned_alloc(PAGE, PAGE);
    int key = keyed(place);
    plant(place);
    must(pkey_set(key, PKEY_DISABLE_ACCESS) == 0);
    free_and_expect_no_reuse();
    churn_bounded();
    check(pkey_get(key) == PKEY_DISABLE_ACCESS, "the thread's rights to a key changed");
}

/* Nobody answers the faults, so reading a missing page would hang. */
CASE(registered_with_own_userfaultfd)
{
    word *start = new_pages(64);
    plant(page_of(start, 9));
    must(register_faults(open_userfaultfd(0), start, 64 * PAGE, UFFDIO_REGISTER_MODE_MISSING) == 0);
    free_and_expect_no_reuse();
    churn_bounded();
}
