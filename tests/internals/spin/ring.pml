/* Moving a chunk beside frees from other threads and the thinning of an idle thread's ring:
 * src/heap/chunk.c and ring.c. The chunk has room for one block. Two threads free that block, one of
 * them in error, and it may be at any time.
 *
 * Checked: the pages never leave a live block, and take no data to their next berth. */

#define DEAD 0
#define LIVE 1
#define CLAIMED 2
#define LAST_BERTH 2

byte berth = 0, entry = DEAD;
bool used, has_data;  /* of the chunk's present berth */
bool owned[LAST_BERTH + 1]; /* the program has the block there, and has not begun to free it */
bool published;
bool cutting, shut, refilling;

inline wipe(where)
{
    atomic { if :: where == berth -> has_data = false :: else fi }
}

inline free_in_any_thread(where)
{
    owned[where] = false;
    if
    :: berth != where /* reported as a double free */
    :: else ->
        if
#ifdef MUTANT_NO_CLAIM
        :: entry == LIVE ->
#else
        :: atomic { entry == LIVE -> entry = CLAIMED };
#endif
            if
#ifndef MUTANT_NO_SECOND_LOOK
            :: berth != where -> atomic { if :: entry == CLAIMED -> entry = LIVE :: else fi }
#endif
            :: else ->
#ifdef MUTANT_DEAD_BEFORE_WIPE
                entry = DEAD;
                wipe(where)
#else
                wipe(where);
#ifdef MUTANT_NO_CLAIM
                entry = DEAD
#else
                atomic { if :: entry == CLAIMED -> entry = DEAD :: else fi }
#endif
#endif
            fi
        :: entry != LIVE /* reported too */
        fi
    fi
}

active proctype owner()
{
    do
    :: berth < LAST_BERTH ->
        cutting = true; /* announced */
        if
        :: shut -> cutting = false; !shut
        :: else ->
            entry = LIVE;
            used = true;
            cutting = false;
            atomic { owned[berth] = true; has_data = true; published = true };

            /* The chunk is full. It moves once its block is dead, or is left to it. */
end_left:   atomic { entry == DEAD && !shut -> refilling = true };
            atomic {
                assert(!owned[berth] && !has_data);
                berth++;
                used = false
            };
            refilling = false
        fi
    :: else -> break
    od
}

active [2] proctype freer()
{
    published;
    free_in_any_thread(0)
}

/* Drops the pages that hold no live block, but for those that the owner may be cutting. */
active proctype reclaimer()
{
    bool seen_used;
    shut = true;
    if
    :: refilling
    :: else ->
        seen_used = used;
        if
        :: seen_used && entry == DEAD -> assert(!owned[berth])
#ifdef MUTANT_NOTHING_SPARED
        :: !seen_used -> assert(!owned[berth])
#endif
        :: else
        fi
    fi;
    shut = false
}
