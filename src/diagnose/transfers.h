/* The kernel answers a freed block of the debugging heap with EFAULT, and not with a signal. So
 * before a call that transfers bytes, we touch its buffers ourselves if they are freed. */
#ifndef MARKUS_DIAGNOSE_TRANSFERS_H
#define MARKUS_DIAGNOSE_TRANSFERS_H

void transfers_inspect(void);

#endif
