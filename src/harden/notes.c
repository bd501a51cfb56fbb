#include "harden/notes.h"

#include "harden/checks.h"
#include "os/arena.h"

static bool grow_with_arena(size_t size)
{
    return region_grow(REGION_NOTES, size * sizeof(slot_note)) &&
           (!checks.sites || region_grow(REGION_SITES, size * sizeof(struct site_note)));
}

void notes_init(void)
{
    heap_arena.on_growth = grow_with_arena;
}

struct placed placed_around(uintptr_t address)
{
    struct block block = heap_block_around(address);
    if (!checks.on || !block.start)
        return (struct placed){block.start, block.size, block};
    if (block.large) {
        const struct large_note *note = note_of_large(block.record);
        return (struct placed){block.start + note->lead_bytes, note->size, block};
    }
    slot_note note = *note_of_slot(block.record);
    size_t lead = note_lead_bytes(note), unused = lead + note_tail_bytes(note);
    if (unused > block.size) /* a leftover, in a slot that has never been used */
        lead = unused = 0;
    return (struct placed){block.start + lead, block.size - unused, block};
}
