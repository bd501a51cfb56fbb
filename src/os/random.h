/* Secrets, and cheap random numbers made from them. The keys lie in a region of their own. */
#ifndef MARKUS_OS_RANDOM_H
#define MARKUS_OS_RANDOM_H

#include "base/base.h"

struct key {
    _Atomic uint64_t words[3];
};

/* The first lasts as long as the heap, forks included. The second is zero in a new process. */
INTERNAL struct key *lasting_key, *generator_key;
INTERNAL THREAD_LOCAL uint64_t random_counter;

/* Call once, before any of the rest. */
void random_init(void);

/* For a forked child, where the kernel may have ignored MADV_WIPEONFORK. */
void random_forget(void);

COLD void random_seed_slow(void);

ALWAYS_INLINE uint64_t folded_product(uint64_t a, uint64_t b)
{
    unsigned __int128 product = (unsigned __int128)a * b;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* Two multiplications by secrets. Quick, and no cipher: see docs/manual/hardening.md. */
ALWAYS_INLINE uint64_t keyed_hash(const struct key *key, uint64_t value)
{
    uint64_t once =
        folded_product(value ^ load_relaxed(&key->words[0]), load_relaxed(&key->words[1]));
    return folded_product(once, load_relaxed(&key->words[2]));
}

ALWAYS_INLINE uint64_t random_next(void)
{
    if (unlikely(!random_counter || !load_relaxed(&generator_key->words[2])))
        random_seed_slow();
    return keyed_hash(generator_key, ++random_counter);
}

/* Turns 32 random bits into a number below `limit`. */
ALWAYS_INLINE size_t random_scaled(uint32_t bits, size_t limit)
{
    return bits * limit >> 32;
}

static inline size_t random_below(size_t limit)
{
    return random_scaled((uint32_t)random_next(), limit);
}

#endif
