/* glibc's lesser calls, under names that nothing can interpose. */
#ifndef MARKUS_LIBC_ALLOC_MALLOC_EXTRAS_H
#define MARKUS_LIBC_ALLOC_MALLOC_EXTRAS_H

#include <malloc.h>
#include <stdio.h>

void *own_aligned_alloc(size_t alignment, size_t size);
struct mallinfo own_mallinfo(void);
struct mallinfo2 own_mallinfo2(void);
int own_malloc_info(int options, FILE *stream);
void own_malloc_stats(void);
int own_malloc_trim(size_t kept);

/* The largest request that takes no more memory than one of `size`, as far as is known ahead. */
size_t malloc_roomiest_size(size_t size);
size_t malloc_roomiest_aligned_size(size_t size, size_t alignment);

#endif
