/* Has the entry points by which markus knows Firefox, over a bump allocator. Each -D adds one way
 * in which a later Firefox could still reach that allocator after the switch. */
#include "states.h"

#define WHOLE __attribute__((noinline))
enum { HEADER = 16 };

static _Alignas(64) char heap[4 << 20];
static size_t used;

static inline __attribute__((always_inline)) void *bump(size_t size)
{
    char *block = heap + used + HEADER;
    memcpy(block - HEADER, &size, sizeof size);
    used += HEADER + (size + 15) / 16 * 16;
    return block;
}

struct pointer_info {
    int live;
    const void *start;
    size_t size;
};

void jemalloc_ptr_info(const char *block, struct pointer_info *info)
{
    *info = (struct pointer_info){block > heap && block < heap + used, block, 0};
    if (info->live)
        memcpy(&info->size, block - HEADER, sizeof info->size);
}

void jemalloc_stats_lite(size_t *allocated)
{
    *allocated = used;
}

void _Z19mozalloc_handle_oomm(size_t size)
{
    printf("out of memory for %zu\n", size);
    exit(0);
}

WHOLE void *malloc(size_t size)
{
    return bump(size);
}
WHOLE void *calloc(size_t count, size_t size)
{
    return bump(count * size);
}
WHOLE void *realloc(void *block, size_t size)
{
    return block ? memmove(bump(size), block, size) : bump(size);
}
WHOLE void free(void *block)
{
    opaque(opaque(block) ? heap : NULL);
}
WHOLE void *moz_arena_malloc(size_t arena, size_t size)
{
    return bump(size + arena);
}
WHOLE void *moz_xmalloc(size_t size)
{
    return bump(size);
}
WHOLE void *_ZnwmSt11align_val_t(size_t size, size_t alignment)
{
    return bump(size + alignment);
}

#ifdef UNKNOWN_ENTRY
void *moz_xmallocarray(size_t count, size_t size)
{
    return bump(count * size);
}
#endif

#ifdef SHORT_ENTRY
void *short_entry(size_t size)
{
    return bump(size);
}
__asm__(".globl _Znam; .type _Znam, %function; .set _Znam, short_entry; .size _Znam, 1");
#endif

int main(void)
{
    void *(*volatile infallible)(size_t) = moz_xmalloc;
    void *(*volatile aligned)(size_t, size_t) = _ZnwmSt11align_val_t;
    void (*volatile release)(void *) = free;
    expect_freed_by(release, infallible(100));
    expect_freed_by(release, aligned(100, 64));
    /* As Firefox does, pad a block in place. */
    release(memset(infallible(159), 0xbf, 160));
#ifdef INLINED_COPY
    for (int i = 0; i < 1000; i++)
        release(bump(100));
#endif
    puts("ready");
    fflush(stdout);
    if (getenv("STAY"))
        pause();
    infallible(PTRDIFF_MAX);
    fail("moz_xmalloc returned without memory");
}
