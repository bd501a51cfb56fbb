/* An access by compiled code, and the report of a bad one. */
#ifndef MARKUS_RUNTIME_ACCESS_H
#define MARKUS_RUNTIME_ACCESS_H

#include "base/base.h"

struct access {
    uintptr_t address; /* as the program gave it, with any tag */
    size_t size;       /* 0 if it is not known, as after a fault */
    bool write;
};

/* Prints "WHAT of 0x... (64 bytes): write of 1 at offset 64", and aborts. `object` needs no tag,
 * and is 0 if the object is not known. */
COLD _Noreturn void report_access(const char *what, uintptr_t object, size_t object_size,
                                  struct access access);

#endif
