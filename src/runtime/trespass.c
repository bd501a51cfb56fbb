#include "runtime/trespass.h"

#include "harden/notes.h"

/* Overflows are commoner, so between two objects in use the nearer must be much nearer to lose. */
enum { OVERFLOW_ODDS = 3 };

struct object block_in_slot(const struct span *span, size_t slot)
{
    if (slot < span->first_slot || slot >= span->slots)
        return (struct object){0};
    struct placed block = placed_around(span_slot_start(span, slot));
    return (struct object){block.start, min_size(block.size, span->slot_bytes - classes.gap_bytes),
                           block.around.state == SLOT_LIVE};
}

static bool is_overflow(struct object below, struct object above, uintptr_t address)
{
    if (!below.start || !above.start)
        return below.start;
    if (address - below.start < below.size)
        return true;
    if (below.in_use != above.in_use)
        return below.in_use;
    return address - below.start - below.size < OVERFLOW_ODDS * (above.start - address);
}

void trespass_report(const char *place, struct object below, struct object above,
                     struct access access)
{
    bool over = is_overflow(below, above, access.address);
    struct object object = over ? below : above;
    char what[sizeof "global underflow"];
    stpcpy(stpcpy(what, place), over ? " overflow" : " underflow");
    report_access(what, object.start, object.size, access);
}
