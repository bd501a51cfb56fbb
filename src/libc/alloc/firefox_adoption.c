#include "libc/alloc/firefox_adoption.h"

#include "base/sys.h"
#include "libc/alloc/firefox.h"
#include "libc/alloc/firefox_entries.h"
#include "libc/alloc/malloc.h"
#include "os/layout.h"
#include "os/pages.h"
#include "os/sandbox.h"

#include <sys/mman.h>
#include <sys/single_threaded.h>

static const char unexpected_form[] =
    "it has Firefox's allocator, but not in the form that markus knows";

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
            firefox_admit_second_heap(entry->name, "still reaches");
        if (function && entry->call == NO_BLOCK && !find_entry(firefox, entry))
            firefox_admit_second_heap(entry->name, "is too short to be redirected, and may reach");
    }
    struct symbols all = module_symbols(firefox);
    for (const ElfW(Sym) *symbol = all.first; symbol < all.end; symbol++)
        if (symbol->st_shndx != SHN_UNDEF && firefox_entry_is_unknown(all.names + symbol->st_name))
            firefox_admit_second_heap(all.names + symbol->st_name,
                                      "is unknown to markus, and may reach");
}

const char *firefox_adopt(void)
{
    const struct link_map *firefox = modules_find_definer(modules_first(), "moz_arena_malloc");
    if (!firefox)
        return "its malloc is defined by the program itself, or by a library loaded before markus";
    if (!module_symbol(firefox, "jemalloc_ptr_info") || !firefox_entries_init(firefox) ||
        modules_find_definer(modules_first(), "malloc") != firefox)
        return unexpected_form;
    if (!__libc_single_threaded)
        return "Firefox had started threads before markus was loaded";
    const char *obstacle = divert(firefox);
    if (obstacle)
        return obstacle;

    firefox_watch_own_heap(firefox);
    sandbox_note_broker();
    prove_adoption(firefox);
    return NULL;
}
