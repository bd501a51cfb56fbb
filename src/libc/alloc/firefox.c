#include "libc/alloc/firefox.h"

#include "base/sys.h"
#include "libc/alloc/malloc.h"
#include "os/layout.h"
#include "os/pages.h"
#include "os/sandbox.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/single_threaded.h>

/* mozjemalloc's jemalloc_ptr_info_t, with room for it to grow. */
struct pointer_info {
    enum { TAG_UNKNOWN, TAG_LIVE } tag;
    void *start;
    size_t size;
    uint64_t rest[8];
};

static void (*describe_pointer)(const void *, struct pointer_info *);

/* Firefox's realloc to size 0 gives a block. */
static void *adopted_realloc(void *block, size_t size)
{
    return own_realloc(block, max_size(size, 1));
}

static char *adopted_strndup(const char *text, size_t most)
{
    size_t length = strnlen(text, most);
    char *copy = own_malloc(length + 1);
    if (copy)
        *(char *)mempcpy(copy, text, length) = '\0';
    return copy;
}

static char *adopted_strdup(const char *text)
{
    return adopted_strndup(text, PTRDIFF_MAX);
}

static void *arena_malloc(size_t arena, size_t size)
{
    (void)arena;
    return own_malloc(size);
}

static void *arena_calloc(size_t arena, size_t count, size_t size)
{
    (void)arena;
    return own_calloc(count, size);
}

static void *arena_realloc(size_t arena, void *block, size_t size)
{
    (void)arena;
    return adopted_realloc(block, size);
}

static void arena_free(size_t arena, void *block)
{
    (void)arena;
    own_free(block);
}

static void *arena_memalign(size_t arena, size_t alignment, size_t size)
{
    (void)arena;
    return own_memalign(alignment, size);
}

/* moz_xmalloc and the C++ operators call these. Arenas and jemalloc_* are left alone. */
static const struct {
    const char *name;
    void *ours;
} entries[] = {
    {"malloc", own_malloc},
    {"calloc", own_calloc},
    {"realloc", adopted_realloc},
    {"free", own_free},
    {"memalign", own_memalign},
    {"posix_memalign", own_posix_memalign},
    {"aligned_alloc", own_memalign},
    {"valloc", own_valloc},
    {"malloc_usable_size", own_malloc_usable_size},
    {"strdup", adopted_strdup},
    {"strndup", adopted_strndup},
    {"moz_arena_malloc", arena_malloc},
    {"moz_arena_calloc", arena_calloc},
    {"moz_arena_realloc", arena_realloc},
    {"moz_arena_free", arena_free},
    {"moz_arena_memalign", arena_memalign},
};

/* The entry point, if it is a function of `object` with room for a jump. */
static uint8_t *find_entry(const char *name, const void *object)
{
    Dl_info info;
    const ElfW(Sym) *symbol = NULL;
    void *address = dlsym(RTLD_DEFAULT, name);
    bool sound = address && dladdr1(address, &info, (void **)&symbol, RTLD_DL_SYMENT) && symbol &&
                 info.dli_fbase == object && symbol->st_size >= ARCH_NEAR_JUMP_BYTES;
    return sound ? address : NULL;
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

static const char *divert(uint8_t *const *theirs, uintptr_t executable)
{
    uint8_t *thunks = map_thunks(executable);
    if (!thunks)
        return "there is no room beside Firefox's executable";
    uintptr_t first = UINTPTR_MAX, end = 0;
    for (size_t i = 0; i < COUNT(entries); i++) {
        arch_write_far_jump(thunks + i * ARCH_FAR_JUMP_BYTES, entries[i].ours);
        first = min_size(first, align_down((uintptr_t)theirs[i], page_bytes));
        end = max_size(end, align_up((uintptr_t)theirs[i] + ARCH_NEAR_JUMP_BYTES, page_bytes));
    }
    if (sys(mprotect, thunks, page_bytes, PROT_READ | PROT_EXEC) < 0 ||
        sys(mprotect, first, end - first, PROT_READ | PROT_WRITE | PROT_EXEC) < 0) {
        pages_unmap((uintptr_t)thunks, page_bytes);
        return "the system does not let Firefox's code be changed in memory";
    }
    for (size_t i = 0; i < COUNT(entries); i++)
        arch_write_near_jump(theirs[i], thunks + i * ARCH_FAR_JUMP_BYTES);
    sys(mprotect, first, end - first, PROT_READ | PROT_EXEC);
    return NULL;
}

const char *firefox_adopt(void)
{
    static const char *const unexpected =
        "it has Firefox's allocator, but not in the form that markus knows";
    Dl_info executable;
    void *marker = dlsym(RTLD_DEFAULT, "moz_arena_malloc");
    void *describe = dlsym(RTLD_DEFAULT, "jemalloc_ptr_info");
    dlerror();
    if (!marker || !dladdr(marker, &executable))
        return "its malloc is defined by the program itself, or by a library loaded before markus";

    uint8_t *theirs[COUNT(entries)];
    for (size_t i = 0; i < COUNT(entries); i++)
        if (!describe || !(theirs[i] = find_entry(entries[i].name, executable.dli_fbase)))
            return unexpected;
    if (!__libc_single_threaded)
        return "Firefox had started threads before markus was loaded";

    const char *obstacle = divert(theirs, (uintptr_t)executable.dli_fbase);
    if (!obstacle) {
        describe_pointer = describe;
        sandbox_note_broker();
    }
    return obstacle;
}

size_t firefox_early_block_size(const void *address)
{
    struct pointer_info info = {0};
    if (describe_pointer && !layout_overlaps_blocks((uintptr_t)address, 1))
        describe_pointer(address, &info);
    return info.tag == TAG_LIVE && info.start == address ? info.size : 0;
}
