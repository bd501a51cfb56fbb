#include "base/lock.h"

#include "base/stats.h"
#include "base/sys.h"

/* A lock's word is UNLOCKED or its holder's token, plus CONTENDED if anybody may be asleep. */
enum { UNLOCKED = 0, CONTENDED = 1, TOKEN_STEP = 2 };
enum { SPINS = 200 }; /* outlasts most critical sections; a sleep costs far more */

/* Counted from before the attempt until after the release, for the sake of signal handlers. */
static THREAD_LOCAL volatile uint16_t held[LOCK_RANKS];

static THREAD_LOCAL void (*breather)(void);
#define BREATH_NS (10 * NS_PER_MS)

bool lock_held_from(enum lock_rank first_rank)
{
    for (enum lock_rank rank = first_rank; rank < LOCK_RANKS; rank++)
        if (held[rank])
            return true;
    return false;
}

/* Unlike a thread's id, this stays the same in a forked child. */
static uint32_t my_token(void)
{
    static _Atomic uint32_t last;
    static THREAD_LOCAL uint32_t token;
    while (unlikely(!token))
        token = atomic_fetch_add(&last, TOKEN_STEP) + TOKEN_STEP;
    return token;
}

static bool take_if_free(struct lock *lock)
{
    uint32_t expected = UNLOCKED;
    return atomic_compare_exchange_strong(&lock->word, &expected, my_token());
}

/* Takes the lock and returns UNLOCKED, or returns the word to sleep on. */
static uint32_t take_or_contend(struct lock *lock)
{
    uint32_t seen = load_relaxed(&lock->word);
    while (!atomic_compare_exchange_weak(&lock->word, &seen,
                                         (seen == UNLOCKED ? my_token() : seen) | CONTENDED))
        continue;
    return seen == UNLOCKED ? UNLOCKED : seen | CONTENDED;
}

static NOINLINE bool acquire_slow(struct lock *lock, uint64_t timeout_ns)
{
    for (int spin = 0; spin < SPINS; spin++) {
        arch_relax();
        if (load_relaxed(&lock->word) == UNLOCKED && take_if_free(lock))
            return true;
    }
    uint64_t began = now_ns(), counted = lock->rank < LOCK_WORKLIST ? stats_wait_begins() : 0;
    uint32_t word;
    for (uint64_t left = timeout_ns; (word = take_or_contend(lock)) != UNLOCKED && left;) {
        futex_wait(&lock->word, word, breather ? min_size(left, BREATH_NS) : left);
        if (breather && now_ns() - began >= BREATH_NS)
            breather();
        left = timeout_ns == FOREVER ? FOREVER : excess(timeout_ns, now_ns() - began);
    }
    stats_wait_ends(counted);
    return word == UNLOCKED;
}

bool lock_acquire_within(struct lock *lock, uint64_t timeout_ns)
{
    held[lock->rank]++;
    if (likely(take_if_free(lock)) || (timeout_ns && acquire_slow(lock, timeout_ns)))
        return true;
    held[lock->rank]--;
    return false;
}

void lock_acquire(struct lock *lock)
{
    invariant(!lock_held_from(lock->rank + 1));
    lock_acquire_within(lock, FOREVER);
}

bool lock_try(struct lock *lock)
{
    return load_relaxed(&lock->word) == UNLOCKED && lock_acquire_within(lock, 0);
}

void lock_release(struct lock *lock)
{
    invariant(held[lock->rank]);
    if (unlikely(atomic_exchange(&lock->word, UNLOCKED) & CONTENDED))
        futex_wake(&lock->word, 1);
    held[lock->rank]--;
}

void lock_abandon(struct lock *lock)
{
    if ((load_relaxed(&lock->word) & ~(uint32_t)CONTENDED) == my_token())
        atomic_store(&lock->word, UNLOCKED);
    futex_wake(&lock->word, 1);
    held[lock->rank] = 0;
}

bool lock_held(enum lock_rank rank)
{
    return held[rank];
}

void lock_breathe_with(void (*breathe)(void))
{
    breather = breathe;
}

bool lock_break(struct lock *lock)
{
    uint32_t holder = load_relaxed(&lock->word) & ~(uint32_t)CONTENDED;
    if (holder == UNLOCKED || holder == my_token())
        return false;
    store_relaxed(&lock->word, UNLOCKED);
    return true;
}
