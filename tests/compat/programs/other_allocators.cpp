// Linked with jemalloc, tcmalloc or mimalloc, as -DLIBRARY names it; it mixes their calls with
// malloc and free. Under that library alone, only the checks of a block's state fail.
#include "states.h"
#include <dlfcn.h>
#include <malloc.h>
#include <new>

extern "C" {
void *mallocx(size_t, int), *rallocx(void *, size_t, int);
size_t xallocx(void *, size_t, size_t, int), sallocx(void *, int), nallocx(size_t, int);
void dallocx(void *, int), sdallocx(void *, size_t, int);
int mallctl(const char *, void *, size_t *, void *, size_t);

void *tc_malloc(size_t), *tc_calloc(size_t, size_t), *tc_realloc(void *, size_t);
void *tc_memalign(size_t, size_t), *tc_new(size_t), *tc_newarray_aligned(size_t, size_t);
void *tc_new_nothrow(size_t, const std::nothrow_t &);
void tc_free(void *), tc_free_sized(void *, size_t), tc_delete(void *);
void tc_deletearray_sized_aligned(void *, size_t, size_t), MallocExtension_ReleaseFreeMemory();
size_t tc_malloc_size(void *), MallocExtension_GetAllocatedSize(void *);

void *mi_malloc(size_t), *mi_zalloc(size_t), *mi_mallocn(size_t, size_t), *mi_new(size_t);
void *mi_realloc(void *, size_t), *mi_rezalloc(void *, size_t), *mi_expand(void *, size_t);
void *mi_malloc_aligned(size_t, size_t), *mi_realloc_aligned(void *, size_t, size_t);
void *mi_new_nothrow(size_t), *mi_malloc_aligned_at(size_t, size_t, size_t);
void *mi_heap_new(), *mi_heap_malloc(void *, size_t), *mi_heap_realloc(void *, void *, size_t);
void mi_free(void *), mi_free_size(void *, size_t), mi_heap_destroy(void *);
char *mi_strdup(const char *);
size_t mi_usable_size(void *), mi_good_size(size_t);
}

#ifndef LIBRARY
#define LIBRARY jemalloc
#endif

static volatile size_t too_much = PTRDIFF_MAX / 2;

static inline bool is_aligned(void *block, size_t alignment)
{
    return block && reinterpret_cast<uintptr_t>(block) % alignment == 0;
}

static inline bool throws(void *(*allocate)(size_t))
{
    try {
        allocate(too_much);
    } catch (const std::bad_alloc &) {
        return true;
    }
    return false;
}

// Grows a block that starts as ones. What is added must be zeros.
template <typename Resize> void expect_zeroed_growth(Resize resize)
{
    char *block = static_cast<char *>(malloc(10));
    size_t ones = malloc_usable_size(block);
    memset(block, 1, ones);
    for (size_t size = 100; size < 4 * MIB; size *= 5) {
        block = static_cast<char *>(resize(block, size));
        must(holds(block, ones, 1) && holds(block + ones, size - ones, 0));
    }
    expect_freed_by(free, block);
}

[[maybe_unused]] static void jemalloc()
{
    enum { ALIGN_256 = 8, ZERO = 0x40, NO_CACHE = 0x100 };
    for (size_t size = 1; size < 4 * MIB; size = size * 3 + 1) {
        expect_freed_by(free, mallocx(size, 0));
        expect_freed(malloc(size), sdallocx(block, size, 0));
        expect_freed(mallocx(size, NO_CACHE), sdallocx(block, nallocx(size, 0), NO_CACHE));
        void *aligned = mallocx(size, ALIGN_256 | ZERO);
        must(is_aligned(aligned, 256) && holds(aligned, size, 0));
        must(sallocx(aligned, 0) >= nallocx(size, ALIGN_256) && nallocx(size, 0) >= size);
        must(xallocx(aligned, size, 0, 0) == sallocx(aligned, 0));
        aligned = rallocx(memset(aligned, 7, size), size * 3, ALIGN_256);
        must(is_aligned(aligned, 256) && holds(aligned, size, 7));
        expect_freed(aligned, dallocx(block, 0));
    }
    expect_zeroed_growth([](void *block, size_t size) { return rallocx(block, size, ZERO); });
    must(!mallocx(too_much, 0));
    const char *version;
    size_t length = sizeof version;
    must(mallctl("version", static_cast<void *>(&version), &length, nullptr, 0) == 0);
}

[[maybe_unused]] static void tcmalloc_minimal()
{
    expect_freed_by(free, tc_malloc(100));
    expect_freed_by(tc_free, malloc(100));
    expect_freed(tc_calloc(10, 10), tc_free_sized(block, 100));
    expect_freed_by(::operator delete, tc_new(100));
    expect_freed_by(tc_delete, ::operator new(100));
    expect_freed(tc_newarray_aligned(100, 64), tc_deletearray_sized_aligned(block, 100, 64));
    void *grown = tc_realloc(filled(100, 1), MIB);
    must(holds(grown, 100, 1) && tc_malloc_size(grown) >= MIB);
    must(MallocExtension_GetAllocatedSize(grown) >= MIB && is_aligned(tc_memalign(512, 1), 512));
    must(throws(tc_new) && !tc_new_nothrow(too_much, std::nothrow));
    MallocExtension_ReleaseFreeMemory();
}

[[maybe_unused]] static void mimalloc()
{
    expect_freed_by(free, mi_malloc(100));
    expect_freed_by(mi_free, malloc(100));
    expect_freed(mi_zalloc(100), mi_free_size(block, 100));
    expect_freed_by(::operator delete, mi_new(100));
    expect_freed_by(free, mi_strdup("text"));
    expect_freed_by(free, mi_realloc(malloc(100), 0));
    void *aligned = mi_realloc_aligned(mi_malloc_aligned(100, 128), 5000, 128);
    must(is_aligned(aligned, 128) && mi_usable_size(aligned) >= 5000 && mi_good_size(99) >= 99);
    must(mi_expand(aligned, 5000) == aligned && !mi_expand(aligned, MIB));
    must(!mi_mallocn(too_much, too_much) && !mi_new_nothrow(too_much));
    expect_zeroed_growth(mi_rezalloc);

    // What stays with mimalloc goes back to it, by any call.
    void *heap = mi_heap_new();
    size_t before = peak_rss();
    for (int i = 0; i < 20000; i++) {
        void *theirs = memset(mi_heap_malloc(heap, 5000), 3, 5000);
        must(mi_usable_size(theirs) >= 5000 && malloc_usable_size(theirs) >= 5000);
        if (i % 3 == 0)
            must(holds(theirs = realloc(theirs, 6000), 5000, 3));
        (i % 2 ? free : mi_free)(theirs);
    }
    must(peak_rss() - before < 24 * MIB);
    free(mi_malloc_aligned_at(100, 64, 8));
    expect_freed_by(mi_free, mi_heap_realloc(heap, malloc(10), 1000));
    mi_heap_destroy(heap);
}

int main(int, char **argv)
{
    LIBRARY();
    void *handle = dlopen(argv[1], RTLD_LAZY | RTLD_NOLOAD);
    check(handle, "%s is not loaded", argv[1]);
    expect_freed_by(reinterpret_cast<void (*)(void *)>(dlsym(handle, "free")), malloc(100));
    expect_freed_by(free, reinterpret_cast<void *(*)(size_t)>(dlsym(handle, "malloc"))(100));
}
