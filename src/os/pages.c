#include "os/pages.h"

#include "base/report.h"
#include "base/sys.h"
#include "os/budget.h"
#include "os/sandbox.h"

#include <sys/mman.h>
#include <sys/sysinfo.h>

enum { READ_WRITE = PROT_READ | PROT_WRITE, ANONYMOUS = MAP_PRIVATE | MAP_ANONYMOUS };

enum { SPARE_MAPPINGS = 8 };

size_t page_bytes;
struct pages_stand_in pages_stand_in;

static bool is_stood_in_for(uintptr_t address)
{
    return address - pages_stand_in.start < pages_stand_in.bytes;
}
struct budget budget;

static _Atomic uintptr_t spare_mappings;

void pages_review_mappings(uintptr_t start, size_t in_use)
{
    store_relaxed(&budget.mappings, in_use);
    store_relaxed(&budget.spent[ON_MOVES], 0);
    if (budget_is_short() || load_relaxed(&spare_mappings))
        return;
    for (size_t i = 0; i < SPARE_MAPPINGS; i++)
        pages_map(start + 2 * i * page_bytes, page_bytes, PAGES_READ_ONLY);
    store_relaxed(&spare_mappings, start);
}

static bool give_up_spare_mappings(void)
{
    uintptr_t start = atomic_exchange(&spare_mappings, 0);
    store_relaxed(&budget.mappings, SIZE_MAX);
    return start && pages_unmap(start, page_bytes * 2 * SPARE_MAPPINGS);
}

static long map_if_vacant(uintptr_t start, size_t size, int protection, int flags)
{
    long at =
        sys_pages(mmap, start, size, protection, ANONYMOUS | MAP_FIXED_NOREPLACE | flags, -1, 0);
    if (at == -ENOMEM && give_up_spare_mappings())
        return map_if_vacant(start, size, protection, flags);
    if (at == -EAGAIN) /* an inline mlockall */
        store_relaxed(&budget.locked, true);
    if (at < 0 || (uintptr_t)at == start)
        return at < 0 ? at : 0;

    /* Old kernels and emulators take the address for a hint. */
    pages_unmap((uintptr_t)at, size);
    return -EEXIST;
}

long pages_map(uintptr_t start, size_t size, enum pages_use use)
{
    if (is_stood_in_for(start))
        return pages_stand_in.map(start, size);
    return map_if_vacant(start, size, use == PAGES_READ_ONLY ? PROT_READ : READ_WRITE,
                         use == PAGES_FOR_METADATA ? MAP_NORESERVE : 0);
}

long pages_reserve(uintptr_t start, size_t size)
{
    return map_if_vacant(start, size, PROT_NONE, 0);
}

bool pages_unmap(uintptr_t start, size_t size)
{
    return is_stood_in_for(start) ? pages_stand_in.unmap(start, size)
                                  : sys_pages(munmap, start, size) == 0;
}

bool pages_renew(uintptr_t start, size_t size)
{
    if (is_stood_in_for(start))
        return pages_stand_in.discard(start, size);
    return sys_pages(mmap, start, size, READ_WRITE, ANONYMOUS | MAP_FIXED, -1, 0) >= 0;
}

bool pages_vacate(uintptr_t start, size_t size)
{
    /* New mappings are full of locked pages after mlockall, which the advice finds out. */
    if (!is_stood_in_for(start))
        sys_pages(mmap, start, size, READ_WRITE, ANONYMOUS | MAP_FIXED | MAP_NORESERVE, -1, 0);
    return pages_discard(start, size);
}

bool pages_discard(uintptr_t start, size_t size)
{
    return is_stood_in_for(start) ? pages_stand_in.discard(start, size)
                                  : sys_pages(madvise, start, size, MADV_DONTNEED) == 0;
}

bool pages_list_present(uintptr_t start, size_t count, uint8_t *present)
{
    return page_bytes == SMALLEST_PAGE_BYTES &&
           !sys_extra(EXTRA_MINCORE, mincore, start, count * page_bytes, present);
}

/* Less than it takes to add swap and to get a first page out to it. */
#define SWAPON_NS (200 * NS_PER_US)

bool pages_are_never_swapped(void)
{
    static THREAD_LOCAL uint64_t holds_until_ns;
    struct sysinfo machine = {0};
    uint64_t now = now_ns();
    if (now >= holds_until_ns && !sys_extra(EXTRA_MINCORE, sysinfo, &machine) && !machine.totalswap)
        holds_until_ns = now + SWAPON_NS;
    return now < holds_until_ns;
}

void pages_populate(uintptr_t start, size_t size)
{
    (void)sys_extra(EXTRA_POPULATE, madvise,
                    is_stood_in_for(start) ? pages_stand_in.where_to_touch(start) : start, size,
                    ADVICE_POPULATE_WRITE);
}

void pages_keep_small(uintptr_t start, size_t size)
{
    sys_pages(madvise, start, size, MADV_NOHUGEPAGE);
}

bool pages_populate_huge(uintptr_t start)
{
    enum { LEAST_CLEARING_NS = 8000 };
    if (is_stood_in_for(start)) {
        pages_stand_in.make_huge(start);
        return false;
    }

    /* The advice lasts for one fault: left on, it would let khugepaged fill in purged pages. The
     * first call joins the range to its neighbour, which is possible only while it is empty. */
    if (budget_is_short() || sys_pages(madvise, start, HUGE_PAGE_BYTES, MADV_NOHUGEPAGE) != 0 ||
        sys_pages(madvise, start, HUGE_PAGE_BYTES, MADV_HUGEPAGE) != 0)
        return false;
    uint64_t began = now_ns();
    *(volatile char *)start = 0;
    bool huge = now_ns() - began >= LEAST_CLEARING_NS;
    sys_pages(madvise, start, HUGE_PAGE_BYTES, MADV_NOHUGEPAGE);
    return huge;
}

static void fill_holes(uintptr_t start, size_t size)
{
    for (size_t step = size; size;) {
        step = min_size(step, size);
        if (sys_pages(mprotect, start, step, READ_WRITE) == 0 ||
            pages_map(start, step, PAGES_FOR_BLOCKS) == 0) {
            start += step;
            size -= step;
            step *= 2;
        } else if (step > page_bytes) {
            step = align_up(step / 2, page_bytes);
        } else {
            report_fatal("the kernel unmapped %p and will not map it again", (void *)start);
        }
    }
}

static _Atomic bool moves_are_refused;

bool pages_can_move(void)
{
    return !load_relaxed(&moves_are_refused) && sandbox_expects(EXTRA_MOVE);
}

bool pages_move(uintptr_t from, uintptr_t to, size_t size)
{
    if (is_stood_in_for(from) || is_stood_in_for(to) || !pages_can_move() ||
        !sandbox_enter(EXTRA_MOVE))
        return false;

    /* Some kernels would unlock the whole mapping around a locked range, yet charge for it. */
    if (sys(msync, from, size, MS_ASYNC | MS_INVALIDATE) == -EBUSY)
        return sandbox_leave_with(false);

    /* Without DONTUNMAP another thread's mmap could take the old address. */
    long at =
        sys_pages(mremap, from, size, size, MREMAP_MAYMOVE | MREMAP_FIXED | MREMAP_DONTUNMAP, to);
    sandbox_leave();
    if (at == -ENOSYS || at == -EPERM || at == -EINVAL) /* the last before Linux 5.7 */
        store_relaxed(&moves_are_refused, true);
    if (at < 0)
        fill_holes(to, size); /* the kernel unmaps the target before its last checks */
#ifdef __aarch64__
    else /* qemu-user 7.2 takes `from` for unmapped, until it is told otherwise */
        sys_pages(mprotect, from, size, READ_WRITE);
#endif
    return at >= 0;
}
