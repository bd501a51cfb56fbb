/* Blocks that are older than a blocked thread's last run. While its registers are unknown, they
 * may point to any of those and to no other, so the elders are struck off as if they did.
 *
 *   Invariant: a roll, made in some stop, lists every block that was live or quarantined then, and
 *   is applied by every audit until it is dropped.
 *
 * So none of its addresses is reused meanwhile. Locks: LOCK_AUDIT, with the program stopped. */
#ifndef MARKUS_AUDIT_ELDERS_H
#define MARKUS_AUDIT_ELDERS_H

#include "world/stop.h"

/* For the stop of an audit with so many bytes of candidates. */
enum curiosity elders_curiosity(size_t chosen_bytes);

/* Before the scan. `young` is whether the older blocks are not among the candidates. Returns false
 * if it could not be done. */
bool elders_strike(const struct stop *stop, bool young);

#endif
