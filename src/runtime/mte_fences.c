#include "runtime/mte_fences.h"

#include "os/mte.h"
#include "os/pages.h"
#include "runtime/trespass.h"

/* The edges keep the tag 0, and so need no pages. The slots between are numbered from 1 to 15 or to
 * some multiple of 16 more, so that none with the tag 0 is within reach of an edge. */
static unsigned usable_slots(unsigned most)
{
    return most < MTE_TAGS ? most : (unsigned)align_down(most + 1, MTE_TAGS) - 1;
}

static void discard_within(uintptr_t start, uintptr_t end)
{
    start = align_up(start, page_bytes);
    if (start + page_bytes <= end)
        pages_discard(start, align_down(end, page_bytes) - start);
}

static void put_up(const struct span *span)
{
    mte_allow((struct range){span->start, span->start + span->bytes});
    for (unsigned slot = span->first_slot; slot < span->slots; slot++)
        mte_tag(span_slot_start(span, slot), span->slot_bytes, slot - span->first_slot + 1);
    discard_within(span->start, span_slot_start(span, span->first_slot));
    discard_within(span_slot_start(span, span->slots), span->start + span->bytes);
}

static void take_down(const struct span *span)
{
    mte_tag(span_slot_start(span, span->first_slot),
            (size_t)span_usable_slots(span) * span->slot_bytes, 0);
}

const struct fences mte_fences = {MTE_GUARD_SLOTS, MTE_GUARD_SLOTS, usable_slots,
                                  put_up,          take_down,       NULL};

void mte_fences_report(uintptr_t tagged, bool write)
{
    uintptr_t address = mte_untagged(tagged);
    const struct span *span = span_around(address);
    if (!span)
        return;
    size_t slot = span_slot_of(span, address);
    size_t below = slot - (slot - span->first_slot + 1 - (tagged >> MTE_TAG_SHIFT)) % MTE_TAGS;
    trespass_report("heap", block_in_slot(span, below), block_in_slot(span, below + MTE_TAGS),
                    (struct access){address, 0, write});
}
