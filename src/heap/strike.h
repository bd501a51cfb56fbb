/* A candidate is struck off when a pointer to it is found, and is then read in its turn.
 * Locks: LOCK_AUDIT. The program may be running. */
#ifndef MARKUS_HEAP_STRIKE_H
#define MARKUS_HEAP_STRIKE_H

#include "heap/shadow.h"
#include "os/ranges.h"

/* The map, with bounds that cover the heap as it is now. */
struct shadow strike_shadow(bool rough);

/* Strikes off the candidates that overlap these ranges, and returns their bytes. */
size_t strike_within(const range_set *ranges);

/* A program that still points to a freed block may have stored a pointer in it, so a block that is
 * struck off must be scanned in its turn. This moves those that have not been into `blocks`. Those
 * without pages are emptied instead, in a call made while the program is `stopped`, which every
 * audit needs; with `keep_written`, what that leaves of them is scanned. No marker may be running.
 */
void strike_take_reached(range_set *blocks, bool stopped, page_sieve *keep_written);

/* For the end of an audit. */
void strike_forget(void);

#endif
