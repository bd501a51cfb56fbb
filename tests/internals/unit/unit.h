/* What the unit tests share. They link parts of the library beside glibc's malloc. */
#ifndef UNIT_H
#define UNIT_H

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define expect(condition)  \
    ((condition) ? (void)0 \
                 : (fprintf(stderr, "%s:%d: not %s\n", __FILE__, __LINE__, #condition), abort()))

static __thread uint64_t random_state;

static inline uint64_t random_word(void)
{
    uint64_t mixed = random_state += 0x9e3779b97f4a7c15U;
    mixed = (mixed ^ mixed >> 31) * 0xbf58476d1ce4e5b9U;
    return mixed ^ mixed >> 29;
}

static inline size_t below(size_t limit)
{
    return random_word() % limit;
}

#endif
