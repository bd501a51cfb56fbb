/* The record of dangling pointers that the option dangling_file asks for: see
 * format/dangling_format.h. It comes from one last audit, which the exiting thread runs itself. */
#ifndef MARKUS_DIAGNOSE_DANGLING_H
#define MARKUS_DIAGNOSE_DANGLING_H

#include "base/base.h"

/* Audits and writes the file, once per process. The program's own frames begin at `stack`.
 * Locks: none held. */
void dangling_record(uintptr_t stack);

/* Keeps a live block that the library allocated for itself out of the record. */
void dangling_overlook(const void *block);

/* For every audit. They do nothing in any but that last one. Locks: LOCK_AUDIT. */
void dangling_note(uintptr_t address, uintptr_t holder);
void dangling_audit_ends(bool finished);

#endif
