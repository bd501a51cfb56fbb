/* Ways to reach an allocator other than by the names malloc and free. Each must lead to our heap.
 * With -DLIBRARY this is a library that the program links, and so is loaded after markus. */
#include <dlfcn.h>

void *next_from_library(const char *name);

#ifdef LIBRARY
void *next_from_library(const char *name)
{
    void *volatile found = dlsym(RTLD_NEXT, name); /* no tail call: the caller counts */
    return found;
}
#else
#include "states.h"
#include "table.h"
#include <malloc.h>

#ifdef __x86_64__
#define FIRST_VERSION "GLIBC_2.2.5"
#else
#define FIRST_VERSION "GLIBC_2.17"
#endif

static void *handle;

static void expect_one_heap(void *(*find)(const char *name))
{
    void *(*allocate)(size_t) = find("malloc"), *(*resize)(void *, size_t) = find("realloc");
    void *(*allocate_zeroed)(size_t, size_t) = find("calloc");
    void *(*allocate_aligned)(size_t, size_t) = find("memalign");
    size_t (*usable)(void *) = find("malloc_usable_size");
    void (*release)(void *) = find("free");

    expect_freed_by(free, allocate(100));
    expect_freed_by(free, allocate_zeroed(10, 10));
    expect_freed_by(free, allocate_aligned(64, 100));
    expect_freed_by(release, strdup("a string that the caller must free"));
    char *block = resize(filled(100, 1), 5000);
    must(holds(block, 100, 1) && usable(block) >= 5000);
    expect_freed_by(release, block);
}

static void *in_handle(const char *name)
{
    return dlsym(handle, name);
}

static void *by_version(const char *name)
{
    return dlvsym(handle, name, FIRST_VERSION);
}

CASE(handle_of_libc)
{
    must((handle = dlopen("libc.so.6", RTLD_LAZY)));
    expect_one_heap(in_handle);
    expect_one_heap(by_version);
    must(!dlerror() && in_handle("puts") == dlsym(RTLD_DEFAULT, "puts"));
    must(!in_handle("mi_malloc") && dlerror() && !dlvsym(handle, "malloc", "NO_SUCH_VERSION"));

    struct mallinfo2 (*describe)(void) = in_handle("mallinfo2");
    keep_alive(4 * MIB);
    must(describe().uordblks >= 3 * MIB);
}

CASE(handle_of_a_library_that_needs_libc)
{
    must((handle = dlmopen(LM_ID_BASE, "libm.so.6", RTLD_NOW)));
    expect_one_heap(in_handle);
}

CASE(by_version_without_a_handle)
{
    handle = RTLD_DEFAULT;
    expect_one_heap(by_version);
    handle = RTLD_NEXT;
    expect_one_heap(by_version);
}

CASE(next_after_a_later_library)
{
    expect_one_heap(next_from_library);
    must(next_from_library("puts") == dlsym(RTLD_DEFAULT, "puts"));
    must(!next_from_library("next_from_library"));
}

__asm__(".symver old_cfree, cfree@" FIRST_VERSION);
void old_cfree(void *);

CASE(cfree_of_an_old_binary)
{
    expect_freed_by(old_cfree, malloc(100));
    expect_freed_by(old_cfree, malloc(MIB));
}

enum { KEYS = 40 };
static pthread_key_t keys[KEYS];
static void *(*get_value)(pthread_key_t);
static int (*set_value)(pthread_key_t, const void *);

static void *use_keys(void *unused)
{
    free(filled(100, 0));
    for (size_t i = 0; i < KEYS; i++) {
        check(!get_value(keys[i]), "new key %u holds %p", keys[i], get_value(keys[i]));
        /* A later key's slot would come from one libc's malloc, and go to the other's free. */
        if (keys[i] < 32)
            must(set_value(keys[i], &keys[i]) == 0);
    }
    churn(16 * MIB);
    for (size_t i = 0; keys[i] < 32; i++)
        must(get_value(keys[i]) == &keys[i]);
    return unused;
}

CASE(keys_of_a_second_namespace)
{
    must((handle = dlmopen(LM_ID_NEWLM, "libc.so.6", RTLD_NOW)));
    int (*create)(pthread_key_t *, void (*)(void *)) = in_handle("pthread_key_create");
    get_value = in_handle("pthread_getspecific");
    set_value = in_handle("pthread_setspecific");
    for (size_t i = 0; i < KEYS; i++)
        must(create(&keys[i], NULL) == 0);
    use_keys(NULL);
    join(start(use_keys, NULL));

    /* That libc frees with its own free, so its handle must give its own malloc. */
    must(in_handle("malloc") != dlsym(RTLD_DEFAULT, "malloc"));
}

static const char *pretended_version;

const char *gnu_get_libc_version(void)
{
    return pretended_version;
}

CASE(aligned_alloc_follows_the_running_glibc)
{
    volatile size_t odd = 48, zero = 0;
    pretended_version = "2.37";
    void *block = aligned_alloc(odd, 96);
    must(block && (uintptr_t)block % 64 == 0 && aligned_alloc(zero, 96));
    const char *strict[] = {"2.38", "2.100", "3.0"};
    for (size_t i = 0; i < COUNT(strict); i++) {
        pretended_version = strict[i];
        errno = 0;
        must(!aligned_alloc(odd, 96) && errno == EINVAL && !aligned_alloc(zero, 96));
        must(aligned_alloc(1, 96) && aligned_alloc(64, 1) && memalign(odd, 96));
    }
}
#endif
