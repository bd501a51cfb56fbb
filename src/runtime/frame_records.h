/* Finding the record of the frame around an address. The stack keeps those of abandoned frames too,
 * so a record counts only if the chain of calls leads to its function at its place.
 * Locks: none needed. Safe in a signal handler. */
#ifndef MARKUS_RUNTIME_FRAME_RECORDS_H
#define MARKUS_RUNTIME_FRAME_RECORDS_H

#include "base/base.h"
#include "format/frame_format.h"

/* NULL unless the address is in a frame of one of the caller's callers, which has a record. */
const struct frame_record *frame_record_around(uintptr_t address);

/* The first record that lies in [start, end), which is readable, or NULL. It may be stale. */
const struct frame_record *frame_record_next(uintptr_t start, uintptr_t end);

#endif
