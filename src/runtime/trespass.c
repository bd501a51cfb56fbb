#include "runtime/trespass.h"

/* Overflows are commoner, so between two objects in use the nearer must be much nearer to lose. */
enum { OVERFLOW_ODDS = 3 };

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
