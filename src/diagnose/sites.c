#include "diagnose/sites.h"

#include "base/report.h"
#include "os/random.h"
#include "os/ranges.h"

#include <dlfcn.h>
#include <errno.h>
#include <gnu/libc-version.h>
#include <link.h>
#include <string.h>
#include <unwind.h>

#define UNWINDER "libgcc_s.so.1"

enum { BUCKETS = 1 << 18 };

static __typeof__(&_Unwind_Backtrace) _Atomic unwind;
static __typeof__(&_Unwind_GetIP) address_of_frame;
static __typeof__(&_Unwind_GetCFA) stack_of_frame;
static struct range unwinder_code, glibc_code, loader_code;
static THREAD_LOCAL bool unwinding;

/* A hash table with chains. A site's number is its position plus one. Guarded by LOCK_AUDIT. */
struct entry {
    struct site site;
    uint32_t next;
};
static VECTOR(struct entry) entries;
static uint32_t *buckets;

static bool is_in(struct range range, uintptr_t address)
{
    return address >= range.start && address < range.end;
}

static int widen_to_segment(struct dl_phdr_info *module, size_t size, void *context)
{
    (void)size;
    struct range *range = context;
    for (size_t i = 0; i < module->dlpi_phnum; i++) {
        uintptr_t start = module->dlpi_addr + module->dlpi_phdr[i].p_vaddr;
        struct range segment = {start, start + module->dlpi_phdr[i].p_memsz};
        if (module->dlpi_phdr[i].p_type == PT_LOAD && is_in(segment, range->start)) {
            *range = segment;
            return 1;
        }
    }
    return 0;
}

static struct range code_around(uintptr_t address)
{
    struct range range = {address, address};
    dl_iterate_phdr(widen_to_segment, &range);
    return range;
}

void sites_load_unwinder(void)
{
    void *library = dlopen(UNWINDER, RTLD_NOW);
    void *walker = library ? dlsym(library, "_Unwind_Backtrace") : NULL;
    address_of_frame = library ? dlsym(library, "_Unwind_GetIP") : NULL;
    stack_of_frame = library ? dlsym(library, "_Unwind_GetCFA") : NULL;
    if (!walker || !address_of_frame || !stack_of_frame) {
        report("dangling_file will name direct callers only: %s", dlerror());
        return;
    }
    unwinder_code = code_around((uintptr_t)walker);
    glibc_code = code_around((uintptr_t)gnu_get_libc_version);
    loader_code = code_around(_r_debug.r_brk);
    store_release(&unwind, walker);
}

struct walk {
    uintptr_t caller; /* 0 once its frame has been reached */
    struct site *site;
    size_t depth;
    uintptr_t stack;
};

static bool has_reached_caller(struct walk *walk, uintptr_t address)
{
    if (address == walk->caller)
        walk->caller = 0;
    return !walk->caller;
}

static _Unwind_Reason_Code take_frame(struct _Unwind_Context *frame, void *context)
{
    struct walk *walk = context;
    uintptr_t address = address_of_frame(frame);
    if (has_reached_caller(walk, address))
        walk->site->frames[walk->depth++] = address;
    return walk->depth < DANGLING_FRAMES_MAX ? _URC_NO_REASON : _URC_END_OF_STACK;
}

static _Unwind_Reason_Code seek_program(struct _Unwind_Context *frame, void *context)
{
    struct walk *walk = context;
    uintptr_t address = address_of_frame(frame);
    if (!has_reached_caller(walk, address))
        return _URC_NO_REASON;
    walk->stack = stack_of_frame(frame);
    bool theirs = is_in(glibc_code, address) || is_in(loader_code, address);
    return theirs ? _URC_NO_REASON : _URC_END_OF_STACK;
}

static void walk_stack(_Unwind_Trace_Fn visit, struct walk *walk)
{
    /* The unwinder allocates under a lock of its own, for code that a program has registered. */
    if (!load_acquire(&unwind) || unwinding || is_in(unwinder_code, walk->caller))
        return;
    int saved_errno = errno;
    unwinding = true;
    load_relaxed (&unwind)(visit, walk);
    unwinding = false;
    errno = saved_errno;
}

void site_capture(struct site *site, const void *caller)
{
    *site = (struct site){{(uintptr_t)caller}};
    walk_stack(take_frame, &(struct walk){.caller = (uintptr_t)caller, .site = site});
}

uintptr_t site_program_stack(const void *caller)
{
    struct walk walk = {.caller = (uintptr_t)caller};
    walk_stack(seek_program, &walk);
    return walk.stack;
}

static uint32_t *bucket_of(const struct site *site)
{
    if (!buckets && (buckets = arena_allocate(&audit_arena, BUCKETS * sizeof *buckets)))
        memset(buckets, 0, BUCKETS * sizeof *buckets);
    uint64_t hash = 0;
    for (size_t i = 0; i < DANGLING_FRAMES_MAX; i++)
        hash = keyed_hash(lasting_key, hash + site->frames[i]);
    return buckets ? &buckets[hash % BUCKETS] : NULL;
}

uint32_t site_number(const struct site *site)
{
    uint32_t *bucket = lock_held(LOCK_AUDIT) ? bucket_of(site) : NULL;
    if (!bucket)
        return 0;
    for (uint32_t number = *bucket; number; number = entries.at[number - 1].next)
        if (!memcmp(&entries.at[number - 1].site, site, sizeof *site))
            return number;
    if (!vector_reserve(&entries, entries.count + 1))
        return 0;
    entries.at[entries.count++] = (struct entry){*site, *bucket};
    return *bucket = (uint32_t)entries.count;
}

const struct site *site_numbered(uint32_t number)
{
    static const struct site unknown;
    return number && number <= entries.count ? &entries.at[number - 1].site : &unknown;
}
