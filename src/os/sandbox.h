/* Which system calls may be made. A seccomp filter can kill for a call that it does not know, so
 * under one we keep to the basic list in docs/system-calls.md, and never probe. */
#ifndef MARKUS_OS_SANDBOX_H
#define MARKUS_OS_SANDBOX_H

#include "base/base.h"

/* Whether calls beyond the basic list may be made now, by this thread. */
bool sandbox_allows_extras(void);

/* The program is about to install a filter, which may not even let us ask about it. */
void sandbox_note_filter(void);

/* Firefox's sandbox opens files through a broker, and reports attempts on most of /proc. */
void sandbox_note_broker(void);
bool sandbox_is_brokered(void);

#endif
