/* Firefox defines malloc in its executable, where preloading cannot replace it. We adopt it by
 * making its allocator's entry points jump to ours, in this process's memory. */
#ifndef MARKUS_LIBC_ALLOC_FIREFOX_ADOPTION_H
#define MARKUS_LIBC_ALLOC_FIREFOX_ADOPTION_H

/* Changes all of the entry points or none. Returns why the program is not adopted, or NULL.
 * If Firefox's allocator can still be reached afterwards, it says so, there and in the bulletin.
 * Call it only while the process has one thread. */
const char *firefox_adopt(void);

#endif
