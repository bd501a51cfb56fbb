/* How much the program has allocated and freed, and what the heap's parts need to know of each
 * other. Threads count locally and report in batches, so the totals lag a little. */
#ifndef MARKUS_HEAP_USAGE_H
#define MARKUS_HEAP_USAGE_H

#include "base/allowances.h"
#include "heap/zone.h"

struct usage {
    _Atomic size_t allocated;      /* these four only grow */
    _Atomic size_t freed_resident; /* freed, and still holding pages */
    _Atomic size_t freed_unmapped; /* freed, and stripped of pages */
    _Atomic size_t released;
    _Atomic size_t unmapped; /* the part of the quarantine that has no pages */

    /* These two only grow, as well. */
    _Atomic size_t retired;     /* of freed_resident, what has lost its pages since */
    _Atomic size_t bookkeeping; /* the metadata that addresses without pages have tied up */
} OWN_LINE;

/* What the heap may keep resident that is not live, beside the quarantine. The policy decides. */
struct allowance {
#define ALLOWED(name, at_first) _Atomic size_t name;
    ALLOWANCES(ALLOWED)
} OWN_LINE;

INTERNAL struct usage usage;
INTERNAL struct allowance allowance;
INTERNAL struct zone span_zone, large_zone;

/* Blocks remember the epoch in which they were allocated: see audit/history.h. 0 means that
 * nobody has asked for epochs yet. */
INTERNAL _Atomic uint32_t heap_epoch;

/* The program has changed the protection or mapping of heap pages at some time. */
INTERNAL _Atomic bool heap_tampered_with;

/* The heap has taken fresh pages, or nearly had to, since somebody last cleared this. */
INTERNAL _Atomic bool heap_has_grown;

/* This thread's part of usage.freed_resident. */
INTERNAL THREAD_LOCAL size_t usage_freed_here;

static inline void usage_count_freed(size_t size)
{
    usage_freed_here += size;
    add_relaxed(&usage.freed_resident, size);
}

static inline void usage_count_freed_bare(size_t size)
{
    add_relaxed(&usage.freed_unmapped, size);
    add_relaxed(&usage.unmapped, size);
}

/* Live and quarantined bytes, without the unmapped. */
static inline size_t usage_heap_bytes(void)
{
    return excess(load_relaxed(&usage.allocated),
                  load_relaxed(&usage.released) + load_relaxed(&usage.unmapped));
}

static inline size_t usage_freed_bytes(void)
{
    return load_relaxed(&usage.freed_resident) + load_relaxed(&usage.freed_unmapped);
}

static inline size_t usage_live_bytes(void)
{
    return excess(load_relaxed(&usage.allocated), usage_freed_bytes());
}

static inline size_t usage_idle_bytes(void)
{
    return load_relaxed(&span_zone.idle_bytes) + load_relaxed(&large_zone.idle_bytes);
}

/* `freed_bytes` of the quarantine have lost their pages. Until an audit, `address_bytes` tie up a
 * share of the heap's tables, and `kept_bytes` stay resident for them. */
void usage_count_shed(size_t freed_bytes, size_t address_bytes, size_t kept_bytes);

/* Gives up to `size` idle bytes back to the kernel. Locks: none held. */
size_t usage_purge(size_t size);

#endif
