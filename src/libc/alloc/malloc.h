/* Our own entry points under names that nothing can interpose. */
#ifndef MARKUS_LIBC_ALLOC_MALLOC_H
#define MARKUS_LIBC_ALLOC_MALLOC_H

#include "base/base.h"

void *own_malloc(size_t size);
void *own_calloc(size_t count, size_t size);
void *own_realloc(void *block, size_t size);
void own_free(void *block);
void *own_memalign(size_t alignment, size_t size);
int own_posix_memalign(void **block, size_t alignment, size_t size);
void *own_valloc(size_t size);
void *own_pvalloc(size_t size);
size_t own_malloc_usable_size(void *block);

#define EXPORT_AS(name, own) EXPORT __typeof__(own) name __attribute__((alias(#own)))

/* Whether the name means ours in this process. */
bool malloc_is_ours(void);
bool free_is_ours(void);

/* Whether it does, or leads to ours through somebody's wrapper. */
bool malloc_reaches_us(void);

#endif
