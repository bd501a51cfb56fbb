/* The heap's tables go back to the kernel with what they describe. Locks: LOCK_AUDIT. */
#ifndef MARKUS_HEAP_TABLES_H
#define MARKUS_HEAP_TABLES_H

/* Does next to nothing unless much has been freed since the last call. No audit may be under way.
 */
void tables_trim(void);

#endif
