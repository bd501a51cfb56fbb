#include "world/remembered.h"

#include "base/sys.h"
#include "format/segments.h"
#include "os/aside.h"
#include "os/own_thread.h"
#include "os/pages.h"
#include "os/process.h"
#include "world/stop.h"

#include <link.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

/* The lock's holder may have been suspended by the caller, as garbage collectors do. */
#define PATIENCE_NS (20 * NS_PER_MS)
#define USUAL_STACK_BYTES (8 * MIB)
#define MOST_MAIN_STACK_BYTES (120 * MIB) /* the kernel maps nothing else so near */
#define BELOW_POINTER_BYTES (64 * KIB)
#define PROBE_BYTES (128 * KIB)
enum { STRAYS = 64 };

extern void *__libc_stack_end, *__curbrk;

static range_set mappings;
static VECTOR(struct range) added_roots;
static uintptr_t first_break;
static pthread_t first_thread;

/* Mappings that were made while the lock could not be had. */
static struct {
    _Atomic uintptr_t start, end;
} strays[STRAYS];
static _Atomic bool strays_overflowed;
static _Atomic unsigned moves_under_way;

void remembered_init(void)
{
    first_break = (uintptr_t)sbrk(0);
    first_thread = pthread_self();
}

/* With signals blocked, since a handler may jump out of the wrapper. */
static bool try_to_lock(uint64_t *mask)
{
    if (lock_any_held())
        return false;
    *mask = sys_signal_mask(SIG_BLOCK, DEFERRABLE_SIGNALS);
    if (lock_acquire_within(&registry_lock, PATIENCE_NS))
        return true;
    sys_signal_mask(SIG_SETMASK, *mask);
    return false;
}

static void unlock(uint64_t mask)
{
    lock_release(&registry_lock);
    sys_signal_mask(SIG_SETMASK, mask);
}

static void keep_as_stray(uintptr_t start, uintptr_t end)
{
    for (size_t i = 0; i < STRAYS; i++)
        if (atomic_compare_exchange_strong(&strays[i].start, &(uintptr_t){0}, start)) {
            atomic_store(&strays[i].end, end);
            return;
        }
    atomic_store(&strays_overflowed, true);
}

static void take_in_strays(void)
{
    for (size_t i = 0; i < STRAYS; i++)
        if (load_acquire(&strays[i].end)) {
            ranges_add(&mappings, strays[i].start, strays[i].end);
            atomic_store(&strays[i].end, 0);
            atomic_store(&strays[i].start, 0);
        }
}

void remember_mapping(uintptr_t start, size_t size)
{
    uintptr_t end = align_up(start + size, page_bytes);
    uint64_t mask;
    if (!try_to_lock(&mask)) {
        keep_as_stray(start, end);
        return;
    }
    ranges_add(&mappings, start, end);
    unlock(mask);
}

/* Doing nothing is safe: reading what has gone faults, and the audit recovers. */
bool forget_mapping(uintptr_t start, size_t size)
{
    uint64_t mask;
    if (!try_to_lock(&mask))
        return false;
    bool remembered = ranges_overlap(&mappings, start, start + size);
    if (remembered)
        ranges_remove(&mappings, start, align_up(start + size, page_bytes));
    unlock(mask);
    return remembered;
}

bool is_remembered(uintptr_t start, size_t size)
{
    uint64_t mask;
    if (!try_to_lock(&mask))
        return true;
    take_in_strays();
    bool remembered = ranges_overlap(&mappings, start, start + size);
    unlock(mask);
    return remembered;
}

void remember_move_begins(void)
{
    atomic_fetch_add(&moves_under_way, 1);
}

void remember_move_ends(void)
{
    atomic_fetch_sub(&moves_under_way, 1);
}

bool remember_root(uintptr_t start, uintptr_t end)
{
    lock_acquire(&registry_lock);
    size_t before = added_roots.count;
    vector_push(&added_roots, {start, end});
    bool added = added_roots.count > before;
    lock_release(&registry_lock);
    return added;
}

bool forget_root(uintptr_t start, uintptr_t end)
{
    bool found = false;
    lock_acquire(&registry_lock);
    for (size_t i = 0; !found && i < added_roots.count; i++)
        if ((found = added_roots.at[i].start == start && added_roots.at[i].end == end))
            added_roots.at[i] = added_roots.at[--added_roots.count];
    lock_release(&registry_lock);
    return found;
}

void remembered_push_roots(range_set *set)
{
    for_each (root, &added_roots)
        vector_push(set,
                    {align_down(root->start, sizeof(void *)), align_up(root->end, sizeof(void *))});
}

void remembered_copy(range_set *set)
{
    take_in_strays();
    ranges_copy(set, &mappings);
}

void remembered_replace(const range_set *listed)
{
    take_in_strays();
    atomic_store(&strays_overflowed, false);
    ranges_copy(&mappings, listed);
}

/* Mapping it is the only way to ask that takes a basic system call. */
static bool is_hole(uintptr_t start, size_t size)
{
    long at = sys(mmap, start, size, PROT_NONE,
                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE, -1, 0);
    if (at >= 0)
        pages_unmap((uintptr_t)at, size);
    return (uintptr_t)at == start;
}

/* What is still mapped can become readable without our hearing of it: a stopped thread may be about
 * to call mprotect, a guard may be removed, or a file may grow. */
void remembered_drop(const range_set *unread)
{
    LOCAL_RANGES(suspects);
    ranges_copy(&suspects, unread);
    ranges_intersect(&suspects, &mappings);
    for_each (range, &suspects)
        for (uintptr_t start = range->start, end; start < range->end; start = end) {
            end = min_size(start + PROBE_BYTES, range->end);
            if (is_hole(start, end - start))
                ranges_remove(&mappings, start, end);
        }
}

void remembered_after_fork(bool intact)
{
    atomic_store(&moves_under_way, 0);
    if (!intact)
        mappings = (range_set){.failed = true};
}

static void add_pages(range_set *set, uintptr_t start, uintptr_t end)
{
    ranges_add(set, align_down(start, page_bytes), align_up(end, page_bytes));
}

void remember_own_stack(size_t stack_bytes)
{
    uintptr_t descriptor = pthread_self(), tls = static_tls_bytes();
    uintptr_t start = align_down(descriptor - max_size(stack_bytes, tls), page_bytes);
    remember_mapping(start, descriptor + tls - start);
}

static void add_writable_segments(range_set *set, uintptr_t bias, const ElfW(Phdr) * segments,
                                  size_t count)
{
    for_each_segment (each, PT_LOAD, segments, count)
        if (each->p_flags & PF_W)
            add_pages(set, bias + each->p_vaddr, bias + each->p_vaddr + each->p_memsz);
}

/* The loader's list is read without its lock, which a stopped thread may hold. The caller has
 * checked that no object is being unloaded, and one that is being loaded is listed once mapped. */
static void add_loaded_objects(range_set *set)
{
    const struct link_map *object = _r_debug.r_map;
    add_writable_segments(set, object->l_addr, (const void *)getauxval(AT_PHDR),
                          getauxval(AT_PHNUM));
    while ((object = object->l_next)) {
        const ElfW(Ehdr) *header = (const void *)object->l_addr;
        if (header && !memcmp(header->e_ident, ELFMAG, SELFMAG))
            add_writable_segments(set, object->l_addr,
                                  (const void *)(object->l_addr + header->e_phoff),
                                  header->e_phnum);
    }
}

static void add_stack_and_tls(range_set *set, const struct thread *thread, uintptr_t stack_pointer)
{
    uintptr_t descriptor = thread->handle, tls = static_tls_bytes();
    if (!descriptor)
        return;
    add_pages(set, descriptor - tls, descriptor + tls);
    if (thread->handle != first_thread) {
        add_pages(set, descriptor - (thread->stack_bytes ? thread->stack_bytes : USUAL_STACK_BYTES),
                  descriptor);
        return;
    }
    /* Reading far below where it has been would make the first thread's stack grow. */
    static uintptr_t deepest = UINTPTR_MAX;
    uintptr_t top = (uintptr_t)__libc_stack_end;
    bool at_home = top - stack_pointer < MOST_MAIN_STACK_BYTES;
    deepest =
        min_size(deepest, at_home ? stack_pointer - BELOW_POINTER_BYTES : top - USUAL_STACK_BYTES);
    add_pages(set, deepest, getauxval(AT_EXECFN));
}

const char *remembered_mappings(range_set *set)
{
    take_in_strays();
    if (mappings.failed || atomic_load(&strays_overflowed))
        return "/proc cannot be read, and track of the mappings was lost";
    if (atomic_load(&moves_under_way) || _r_debug.r_state == RT_DELETE)
        return "/proc cannot be read, and a mapping is being moved or unloaded";
    ranges_copy(set, &mappings);
    add_loaded_objects(set);
    add_pages(set, first_break, (uintptr_t)__curbrk);

    for_each_thread (thread) {
        struct thread_view view = {.stack_pointer = aside_origin()};
        if (stop_view(thread, &view) || stop_is_made_by(thread))
            add_stack_and_tls(set, thread, view.stack_pointer);
    }
    return NULL;
}
