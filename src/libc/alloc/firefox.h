/* What is left of Firefox's own heap once we have adopted its allocator. */
#ifndef MARKUS_LIBC_ALLOC_FIREFOX_H
#define MARKUS_LIBC_ALLOC_FIREFOX_H

#include "os/modules.h"

/* From now on that heap must not grow. */
void firefox_watch_own_heap(const struct link_map *firefox);

/* Says, once, on standard error and in the bulletin, what can still reach it. */
void firefox_admit_second_heap(const char *subject, const char *predicate);

/* The size of a block that Firefox's allocator made before the adoption, or 0. */
size_t firefox_early_block_size(const void *address);

#endif
