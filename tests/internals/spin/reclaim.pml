/* Taking spans from a thread: src/heap/reclaim.c, against small_ready_bin and cache.c.
 *
 * The owner allocates from two bins, by the fast path or with a refill. Its stores wait in a buffer,
 * in order, until they drain by themselves or a barrier drains them. The reclaimer visits twice.
 *
 * Checked: the owner never takes a slot from a span that has been given up, and the reclaimer never
 * gives up a span in which a slot that has been taken still looks free. */

#define BINS 2
#define ALLOCATIONS 3
#define VISITS 2

mtype = { WANTED, REFILLING, REFILLED, TAKEN };
chan buffer = [8] of { mtype, byte };

/* As other processors see them. Bin 0 has no span. */
byte wanted, refilled;
bool refilling, shut, locked;

bool has_span[BINS + 1];
byte unseen[BINS + 1]; /* slots that were taken by stores that are still in the buffer */

hidden mtype field;
hidden byte value;

inline drain_one()
{
    buffer?field, value;
    if
    :: field == WANTED -> wanted = value
    :: field == REFILLING -> refilling = value
    :: field == REFILLED -> refilled = value
    :: field == TAKEN -> unseen[value]--
    fi
}

inline barrier()
{
    d_step {
        do
        :: nempty(buffer) -> drain_one()
        :: empty(buffer) -> break
        od;
        skip
    }
}

inline take()
{
    atomic { nfull(buffer) -> assert(has_span[bin]); unseen[bin]++; buffer!TAKEN, bin }
}

active proctype memory()
{
end:
    do
    :: d_step { nempty(buffer) -> drain_one() }
    od
}

active proctype owner()
{
    byte count, bin;
    for (count : 1 .. ALLOCATIONS) {
        select(bin : 1 .. BINS);
#ifndef MUTANT_REQUEST_NOT_ANNOUNCED
        buffer!WANTED, bin;
#endif
        if
        :: !shut ->
           if
           :: has_span[bin] -> take(); goto next
           :: true /* the bin is empty */
           fi
        :: else
        fi;
        /* A refill may be of a bin that was not announced, as for an aligned block. */
        select(bin : 1 .. BINS);
        buffer!REFILLING, true;
        if
        :: shut -> atomic { !locked -> barrier(); shut = false }
        :: else
        fi;
        buffer!REFILLED, bin;
        has_span[bin] = true;
        buffer!REFILLING, false;
        take();
next:   skip
    }
}

active proctype reclaimer()
{
    byte visit, bin, spared, also_spared;
    for (visit : 1 .. VISITS) {
        locked = true;
        shut = true;
#ifndef MUTANT_CLOCK_FOR_A_BARRIER
        barrier();
#endif
        if
#ifndef MUTANT_REFILL_IGNORED
        :: refilling
#endif
        :: else ->
           spared = wanted;
#ifndef MUTANT_REFILLED_BIN_NOT_SPARED
           also_spared = refilled;
#endif
           for (bin : 1 .. BINS) {
               if
               :: atomic { bin != spared && bin != also_spared ->
                           assert(!unseen[bin]); has_span[bin] = false }
               :: bin == spared || bin == also_spared
               fi
           }
        fi;
        atomic { locked = false; spared = 0; also_spared = 0; bin = 0 }
    }
}
