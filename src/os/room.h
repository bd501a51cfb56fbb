/* How much more memory the process may take, under limits that only files tell. */
#ifndef MARKUS_OS_ROOM_H
#define MARKUS_OS_ROOM_H

#include "base/base.h"

/* Each is SIZE_MAX if nothing limits it. */
struct room {
    size_t spare_bytes;   /* the least under any limit, beyond what is in use */
    size_t address_bytes; /* a limit that counts mappings, whether or not they have pages */
};

/* Reads the cgroups' limits, that of strict overcommit, and that on locked memory if new mappings
 * are being locked. Opens files, and needs some 16 KiB of stack. */
struct room room_measure(void);

#endif
