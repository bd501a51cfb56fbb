#include "heap/lifetimes.h"

#include "base/stats.h"

#include <string.h>

/* A block dies early if its thread allocates no more than this meanwhile, or a few of its size. */
#define EARLY_BYTES (768 * KIB)
enum { EARLY_BLOCKS = 3 };

/* Each early death scores one. A ban takes four times as many to work off as the one before. */
enum { TRUSTED = 8, MOST_SCORE = 64, DOUBTED = -32, MOST_BANS = 7 };

/* Trust lapses after so many audits, until a block of the site is next watched. Sites that have
 * gone out of use then leave the table, and slots that audits have released in their classes are
 * taken again. */
enum { AUDITS_PER_TERM = 8 };

/* The fates of the watched blocks, of all threads. A newer watch takes the place of an older one,
 * from which nothing is then learnt. They are inverted, so that audits take none for a pointer. */
enum { FATE_BITS = 11 };
static _Atomic uintptr_t fates[1 << FATE_BITS];
#define ALIVE(block) ~(block)
#define DEAD(block) (~(block)-1)

static _Atomic uintptr_t *fate_of(uintptr_t block)
{
    return &fates[block * GOLDEN_RATIO >> (64 - FATE_BITS)];
}

bool lifetimes_watch(struct lifetimes *lifetimes, struct birthplace site, uintptr_t block,
                     size_t size, size_t clock)
{
    const struct reputation *reputation = &lifetimes->reputations[site.index];
    if (reputation->tag == site.tag && reputation->score >= TRUSTED)
        lifetimes->trusted[site.index] = site.tag;
    if (lifetimes->count == MOST_WATCHES)
        return false;
    store_relaxed(fate_of(block), ALIVE(block));
    lifetimes->watches[(lifetimes->first + lifetimes->count++) % MOST_WATCHES] =
        (struct watched_block){block, clock + max_size(EARLY_BYTES, EARLY_BLOCKS * size), site};
    return true;
}

void lifetimes_note_death(uintptr_t block)
{
    if (load_relaxed(fate_of(block)) == ALIVE(block))
        store_relaxed(fate_of(block), DEAD(block));
}

/* Another site has the place. Early deaths wear its claim down, unless it has only been doubted. */
static bool take_place(struct reputation *reputation, bool died)
{
    if (!died || (reputation->score <= 0 && !reputation->bans))
        return died || !reputation->score;
    reputation->score += (reputation->score < 0) - (reputation->score > 0);
    return !reputation->score;
}

static void learn(struct lifetimes *lifetimes, struct birthplace site, bool died)
{
    struct reputation *reputation = &lifetimes->reputations[site.index];
    if (reputation->tag != site.tag) {
        if (!take_place(reputation, died))
            return;
        *reputation = (struct reputation){.tag = site.tag};
    }
    if (died)
        reputation->score += reputation->score < MOST_SCORE;
    else if (reputation->score > DOUBTED)
        reputation->score = DOUBTED;
    lifetimes->trusted[site.index] = reputation->score >= TRUSTED ? site.tag : 0;
}

void lifetimes_judge(struct lifetimes *lifetimes, size_t clock)
{
    if (lifetimes->term != stat_get(audits) / AUDITS_PER_TERM) {
        lifetimes->term = stat_get(audits) / AUDITS_PER_TERM;
        memset(lifetimes->trusted, 0, sizeof lifetimes->trusted);
    }
    for (; lifetimes->count && lifetimes->watches[lifetimes->first].due <= clock;
         lifetimes->count--) {
        const struct watched_block *watch = &lifetimes->watches[lifetimes->first];
        uintptr_t fate = load_relaxed(fate_of(watch->block));
        if (fate == ALIVE(watch->block) || fate == DEAD(watch->block))
            learn(lifetimes, watch->site, fate == DEAD(watch->block));
        lifetimes->first = (lifetimes->first + 1) % MOST_WATCHES;
    }
}

void lifetimes_ban(struct lifetimes *lifetimes, unsigned index)
{
    struct reputation *reputation = &lifetimes->reputations[index];
    lifetimes->trusted[index] = 0;
    if (reputation->score <= 0) /* for an earlier block */
        return;
    reputation->bans += reputation->bans < MOST_BANS;
    reputation->score = DOUBTED * (1 << 2 * reputation->bans);
}
