/* What things cost, as measured on one machine. The policy compares nothing but these, and the two
 * that it measures for itself: the speed of the scan and the length of a stop without one. */
#ifndef MARKUS_POLICY_COSTS_H
#define MARKUS_POLICY_COSTS_H

#include "base/base.h"

enum cost_ns {
    COST_PAGE_SCANNED = 340, /* 4 KiB */
    COST_WRITE_FAULT = 1360, /* the first write to an armed page of that size */
    COST_LONE_PAGE = 5000,   /* tracked and copied, with the absent pages around it */
    COST_THREAD_STOPPED = 16000,
    COST_MAPPING_LISTED = 680,
    COST_MARKERS_WOKEN = 340000,
    COST_CHUNK_MOVED = 13000,
};

/* So many percent of memory are worth one percent of time. */
enum { MEMORY_PER_TIME = 5 };

/* A cost, as the bytes that could be scanned meanwhile. */
#define SCANNABLE_IN(ns) ((size_t)(ns) * (4 * KIB) / COST_PAGE_SCANNED)

#endif
