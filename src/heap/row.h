/* A row is several large blocks of one length that a thread takes from the zone at once, and then
 * hands out with no lock.
 *
 * Buffers that are hardly used lie side by side in theirs. One that the same thread frees stays
 * there, with its first few pages. Once all are freed, the row's pages move to fresh addresses in
 * one call, as a ring's do, and the old ones wait for an audit as one block.
 * Locks: none held on entry. Rows are their thread's alone, unless that is shut out: see reclaim.h.
 */
#ifndef MARKUS_HEAP_ROW_H
#define MARKUS_HEAP_ROW_H

#include "heap/extent.h"

/* By half_doublings, from one page to MOST_SPARSE_BYTES. Starts as zeros. */
enum { SHORTEST_ROW = 23, ROW_LENGTHS = 21 };
struct rows {
    struct row_pair *of_length[ROW_LENGTHS];
};

/* Whether a block of this size would come from a row of buffers that are hardly used. */
bool rows_expect_sparse(size_t size);

/* A live block, which the caller counts, or NULL if a row does not pay. Sets `has_turned` if it may
 * have left an audit more to do. */
struct extent *rows_take(struct rows *rows, size_t size, bool zeroed, bool *has_turned);

/* For a claimed block. Returns whether it stays in its row, where it counts as freed. */
bool rows_keep(struct rows *rows, struct extent *block);

/* Gives up every block that is not live. */
void rows_close(struct rows *rows);

#endif
