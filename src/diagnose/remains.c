#include "diagnose/remains.h"

#include "base/sys.h"

#include <sys/mman.h>

enum { RING_WORDS = 1 << 20 };

/* For each block: its words, its address, and the number of words. All are inverted, so that a
 * search for pointers finds none here. */
static uintptr_t *ring;
static size_t written;

static void push(uintptr_t word)
{
    ring[written++ % RING_WORDS] = ~word;
}

static uintptr_t word_at(size_t position)
{
    return ~ring[position % RING_WORDS];
}

void remains_keep(uintptr_t block, size_t size)
{
    if (unlikely(!ring)) {
        if (!(ring = sys_map_anywhere(RING_WORDS * sizeof *ring)))
            return;
        sys(madvise, ring, RING_WORDS * sizeof *ring, MADV_NOHUGEPAGE);
    }
    size_t count = align_up(size, sizeof *ring) / sizeof *ring;
    for (size_t i = 0; i < count; i++)
        push(((const uintptr_t *)block)[i]);
    push(block);
    push(count);
}

void remains_restore(uintptr_t block)
{
    size_t oldest = excess(written, RING_WORDS);
    for (size_t end = written; end > oldest && word_at(end - 1) + 2 <= end - oldest;) {
        size_t count = word_at(end - 1);
        end -= count + 2;
        if (word_at(end + count) != block)
            continue;
        for (size_t i = 0; i < count; i++)
            ((uintptr_t *)block)[i] = word_at(end + i);
        return;
    }
}
