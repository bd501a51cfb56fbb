/* Stepping aside for a sanitizer that has a heap of its own.
 *
 * Its runtime takes over much of libc, and starts before any constructor. Until it has, strcmp and
 * its like may crash, and afterwards they judge the memory that we pass. So it is looked for while
 * the loader relocates us, with no call to libc, and every name that stands in for another
 * library's is then withdrawn. Libraries that were bound earlier still reach us, and are passed on.
 */
#ifndef MARKUS_OS_SANITIZER_H
#define MARKUS_OS_SANITIZER_H

#include "base/base.h"

INTERNAL struct sanitizer {
    bool present;
    void *dlsym, *dlvsym; /* the next definitions, if so */
} sanitizer;

#endif
