#include "libc/alloc/firefox.h"

#include "base/report.h"
#include "base/sys.h"
#include "libc/alloc/firefox_entries.h"
#include "libc/alloc/malloc.h"
#include "os/facts.h"
#include "os/layout.h"
#include "os/pages.h"
#include "os/sandbox.h"
#include "process/startup.h"

#include <stdio.h>
#include <sys/mman.h>
#include <sys/single_threaded.h>

/* mozjemalloc's jemalloc_ptr_info_t and jemalloc_stats_lite_t, with room for them to grow. */
struct pointer_info {
    enum { TAG_UNKNOWN, TAG_LIVE } tag;
    void *start;
    size_t size;
    uint64_t rest[8];
};
struct totals {
    size_t allocated_bytes;
    uint64_t rest[8];
};

/* Mozilla's build has strdup inlined into the code that loads its libraries, and so makes a few
 * more blocks of its own after the switch. Like the earlier ones, they are never reused. */
#define START_UP_BYTES (64 * KIB)

static const char unexpected_form[] =
    "it has Firefox's allocator, but not in the form that markus knows";

static void (*describe_pointer)(const void *, struct pointer_info *);
static void (*read_totals)(struct totals *); /* NULL in old builds */
static size_t early_bytes;

static size_t bytes_in_mozjemalloc(void)
{
    struct totals totals = {0};
    if (read_totals)
        read_totals(&totals);
    return totals.allocated_bytes;
}

static void admit_second_heap(const char *subject, const char *predicate)
{
    static _Atomic bool admitted;
    static char words[REPORT_BYTES / 4];
    if (atomic_exchange(&admitted, true))
        return;
    snprintf(words, sizeof words, "%s %s Firefox's own allocator", subject, predicate);
    facts_say(FACT_obstacle, words);
    facts_raise(FLAG_second_heap);
    report("%s is only partly protected: %s", program_name(), words);
}

/* The function, if it has room for a jump. */
static uint8_t *find_entry(const struct link_map *firefox, const struct firefox_entry *entry)
{
    const ElfW(Sym) *symbol = entry->ours ? module_symbol(firefox, entry->name) : NULL;
    bool sound = symbol && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC &&
                 symbol->st_size >= ARCH_NEAR_JUMP_BYTES;
    return sound ? (uint8_t *)(firefox->l_addr + symbol->st_value) : NULL;
}

/* Below the executable, since the break grows above it. */
static uint8_t *map_thunks(uintptr_t executable)
{
    for (size_t distance = MIB; distance < ARCH_NEAR_REACH / 2 && distance < executable;
         distance += MIB)
        if (pages_map(executable - distance, page_bytes, PAGES_FOR_BLOCKS) == 0)
            return (uint8_t *)(executable - distance);
    return NULL;
}

static const char *divert(const struct link_map *firefox)
{
    uint8_t *theirs[FIREFOX_ENTRY_COUNT];
    uintptr_t first = UINTPTR_MAX, end = 0;
    for (size_t i = 0; i < FIREFOX_ENTRY_COUNT; i++) {
        theirs[i] = find_entry(firefox, &firefox_entries[i]);
        if (!theirs[i] && i < FIREFOX_VITAL_ENTRIES)
            return unexpected_form;
        if (!theirs[i])
            continue;
        first = min_size(first, align_down((uintptr_t)theirs[i], page_bytes));
        end = max_size(end, align_up((uintptr_t)theirs[i] + ARCH_NEAR_JUMP_BYTES, page_bytes));
    }
    uint8_t *thunks = map_thunks(first);
    if (!thunks)
        return "there is no room beside Firefox's executable";
    for (size_t i = 0; i < FIREFOX_ENTRY_COUNT; i++)
        arch_write_far_jump(thunks + i * ARCH_FAR_JUMP_BYTES, firefox_entries[i].ours);
    if (sys(mprotect, thunks, page_bytes, PROT_READ | PROT_EXEC) < 0 ||
        sys(mprotect, first, end - first, PROT_READ | PROT_WRITE | PROT_EXEC) < 0) {
        pages_unmap((uintptr_t)thunks, page_bytes);
        return "the system does not let Firefox's code be changed in memory";
    }
    for (size_t i = 0; i < FIREFOX_ENTRY_COUNT; i++)
        if (theirs[i])
            arch_write_near_jump(theirs[i], thunks + i * ARCH_FAR_JUMP_BYTES);
    sys(mprotect, first, end - first, PROT_READ | PROT_EXEC);
    return NULL;
}

static bool gives_our_block(void *(*function)(uintptr_t, uintptr_t, uintptr_t),
                            enum firefox_call call)
{
    enum { SIZE = 32 };
    static const char text[SIZE] = "text";
    void *stored = NULL;
    uintptr_t first = call == WITH_SIZES    ? SIZE
                      : call == AFTER_TEXT  ? (uintptr_t)text
                      : call == AFTER_PLACE ? (uintptr_t)&stored
                                            : 0;
    void *block = function(first, call == AFTER_TWO_NULLS ? 0 : SIZE, SIZE);
    block = call == AFTER_PLACE ? stored : block;
    bool ours = layout_overlaps_blocks((uintptr_t)block, 1);
    if (ours)
        own_free(block);
    return ours;
}

/* The table will go stale. So ask each entry point for a block, and look for ones that it lacks. */
static void prove_adoption(const struct link_map *firefox)
{
    for (size_t i = 0; i < FIREFOX_ENTRY_COUNT; i++) {
        const struct firefox_entry *entry = &firefox_entries[i];
        void *function = entry->ours ? module_address_of(firefox, entry->name) : NULL;
        if (function && entry->call != NO_BLOCK && !gives_our_block(function, entry->call))
            admit_second_heap(entry->name, "still reaches");
        if (function && entry->call == NO_BLOCK && !find_entry(firefox, entry))
            admit_second_heap(entry->name, "is too short to be redirected, and may reach");
    }
    struct symbols all = module_symbols(firefox);
    for (const ElfW(Sym) *symbol = all.first; symbol < all.end; symbol++)
        if (symbol->st_shndx != SHN_UNDEF && firefox_entry_is_unknown(all.names + symbol->st_name))
            admit_second_heap(all.names + symbol->st_name, "is unknown to markus, and may reach");
}

const char *firefox_adopt(void)
{
    const struct link_map *firefox = modules_find_definer(modules_first(), "moz_arena_malloc");
    if (!firefox)
        return "its malloc is defined by the program itself, or by a library loaded before markus";
    void *describe = module_address_of(firefox, "jemalloc_ptr_info");
    if (!describe || !firefox_entries_init(firefox) ||
        modules_find_definer(modules_first(), "malloc") != firefox)
        return unexpected_form;
    if (!__libc_single_threaded)
        return "Firefox had started threads before markus was loaded";
    const char *obstacle = divert(firefox);
    if (obstacle)
        return obstacle;

    describe_pointer = describe;
    read_totals = module_address_of(firefox, "jemalloc_stats_lite");
    early_bytes = bytes_in_mozjemalloc();
    sandbox_note_broker();
    prove_adoption(firefox);
    return NULL;
}

size_t firefox_early_block_size(const void *address)
{
    struct pointer_info info = {0};
    if (describe_pointer && !layout_overlaps_blocks((uintptr_t)address, 1))
        describe_pointer(address, &info);
    if (info.tag != TAG_LIVE || info.start != address)
        return 0;
    /* Whatever the name of a way round us, its blocks come here when they are freed. */
    if (bytes_in_mozjemalloc() > early_bytes + START_UP_BYTES)
        admit_second_heap("some of its code", "still allocates from");
    return info.size;
}
