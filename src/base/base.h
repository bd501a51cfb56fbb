/* Compiler vocabulary and arithmetic that every layer uses. */
#ifndef MARKUS_BASE_BASE_H
#define MARKUS_BASE_BASE_H

#include "config.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define NOINLINE __attribute__((noinline))
#define COLD __attribute__((cold, noinline))
#define EXPORT __attribute__((visibility("default"), used))
#define PRINTF_LIKE(at) __attribute__((format(printf, at, (at) + 1)))

/* Lets the compiler address a variable of another file directly. */
#define INTERNAL extern __attribute__((visibility("hidden")))

/* The other TLS models may call malloc on first use. */
#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))

#define CACHE_LINE 64
#define OWN_LINE __attribute__((aligned(CACHE_LINE)))

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)
enum { SMALLEST_PAGE_BYTES = 4096 };

/* A multiplier that spreads a word over the high bits of the product. */
#define GOLDEN_RATIO ((uint64_t)0x9e3779b97f4a7c15)

#define NS_PER_US ((uint64_t)1000)
#define NS_PER_MS ((uint64_t)1000000)
#define NS_PER_S ((uint64_t)1000000000)

#define COUNT(array) (sizeof(array) / sizeof *(array))

#define load_relaxed(place) atomic_load_explicit(place, memory_order_relaxed)
#define load_acquire(place) atomic_load_explicit(place, memory_order_acquire)
#define store_relaxed(place, value) atomic_store_explicit(place, value, memory_order_relaxed)
#define store_release(place, value) atomic_store_explicit(place, value, memory_order_release)
#define add_relaxed(place, value) atomic_fetch_add_explicit(place, value, memory_order_relaxed)

/* Checked in debug builds, and compiled in all. */
#define invariant(condition)                                                                \
    (DEBUG_CHECKS && !(condition) ? report_broken_invariant(#condition, __FILE__, __LINE__) \
                                  : (void)0)
_Noreturn void report_broken_invariant(const char *condition, const char *file, int line);

static inline size_t min_size(size_t a, size_t b)
{
    return a < b ? a : b;
}

static inline size_t max_size(size_t a, size_t b)
{
    return a > b ? a : b;
}

static inline size_t clamp_size(size_t value, size_t least, size_t most)
{
    return max_size(least, min_size(value, most));
}

/* a - b, or 0: for counters that are read at slightly different times. */
static inline size_t excess(size_t a, size_t b)
{
    return a > b ? a - b : 0;
}

static inline uintptr_t align_down(uintptr_t value, size_t power_of_two)
{
    return value & ~(power_of_two - 1);
}

static inline uintptr_t align_up(uintptr_t value, size_t power_of_two)
{
    return align_down(value + power_of_two - 1, power_of_two);
}

static inline unsigned floor_log2(uint64_t value)
{
    return 63 - (unsigned)__builtin_clzll(value);
}

static inline unsigned lowest_bit(uint64_t bits)
{
    return (unsigned)__builtin_ctzll(bits);
}

static inline unsigned count_bits(uint64_t bits)
{
    /* Not the builtin, which is a library call where the instruction cannot be assumed. */
    bits -= bits >> 1 & 0x5555555555555555;
    bits = (bits & 0x3333333333333333) + (bits >> 2 & 0x3333333333333333);
    return (unsigned)(((bits + (bits >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101 >> 56);
}

/* Keeps `address` where an audit would see it, until every write before this is done. */
#define keep_visible(address) __asm__ volatile("" : : "r"(address) : "memory")

#endif
