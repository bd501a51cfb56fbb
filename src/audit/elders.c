#include "audit/elders.h"

#include "heap/strike.h"
#include "heap/survey.h"
#include "heap/usage.h"

/* So much may wait for blocked threads before it is worth a signal, or this share of the heap. */
#define TOLERATED_BYTES (16 * MIB)
enum { TOLERATED_SHARE = 16 };

/* And so much of what was still live when they went to sleep: else that would double the heap. */
#define TOLERATED_GROWTH_BYTES (1 * MIB)

/* A thread is served by the first roll made since it last ran. Any later one is safe too. */
enum { MOST_ROLLS = 8 };

static struct roll {
    uint64_t stop;
    range_set blocks;
} rolls[MOST_ROLLS]; /* oldest first */
static size_t roll_count, waiting_bytes, first_waiting_bytes;

enum curiosity elders_curiosity(size_t chosen_bytes)
{
    size_t share = usage_live_bytes() / TOLERATED_SHARE,
           tolerated = max_size(TOLERATED_BYTES, share);
    if (waiting_bytes >
        min_size(tolerated, first_waiting_bytes + max_size(TOLERATED_GROWTH_BYTES, share)))
        return CURIOUS_OF_OLD;
    return chosen_bytes > tolerated ? CURIOUS_OF_NEW : CURIOUS_OF_NONE;
}

static void drop_unused_rolls(void)
{
    size_t kept = 0;
    uint64_t previous = 0;
    for (size_t i = 0; i < roll_count; i++) {
        struct roll roll = rolls[i];
        if (stop_has_unknown_since(previous, roll.stop))
            rolls[kept++] = roll;
        else
            ranges_release(&roll.blocks);
        previous = roll.stop;
    }
    roll_count = kept;
}

static bool make_roll(uint64_t stop)
{
    if (roll_count == MOST_ROLLS)
        ranges_release(&rolls[--roll_count].blocks);
    struct roll roll = {.stop = stop};
    if (!survey_occupied(&roll.blocks)) {
        ranges_release(&roll.blocks);
        return false;
    }
    rolls[roll_count++] = roll;
    return true;
}

bool elders_strike(const struct stop *stop, bool young)
{
    drop_unused_rolls();
    if (stop->unknown && !(roll_count && rolls[roll_count - 1].stop >= stop->still_since) &&
        !make_roll(stop->number))
        return false;

    /* Each roll includes those before it, whose blocks have not been released. */
    size_t struck = roll_count ? strike_within(&rolls[roll_count - 1].blocks) : 0;
    waiting_bytes = struck + (young && roll_count ? waiting_bytes : 0);
    if (roll_count && rolls[roll_count - 1].stop == stop->number)
        first_waiting_bytes = waiting_bytes;
    return true;
}
