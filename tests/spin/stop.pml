/* The stop of src/world/stop.c. Thread 0 is known. At any time it may start thread 1 behind the
 * library's back, either may exit, and glibc may send the same signal for setuid. The auditor may
 * lose patience at any time.
 *
 * Checked: no thread runs the program's code during a scan; every signal of glibc's reaches its
 * handler, and no other does; no thread stays parked. */

#define THREADS 2
#define STOPS 3
#define each(t) for (t : 0 .. THREADS - 1)

byte generation;
bool alive[THREADS], known[THREADS], requested[THREADS];
byte parked_in[THREADS], queued[THREADS];
bool scanning, setuid_owed, finished;

#ifdef MUTANT_PARKED_IN_ANY_STOP
#define parked(t) (parked_in[t] != 0)
#else
#define parked(t) (parked_in[t] == generation)
#endif
#define must_park(t) (known[t] && !parked(t))

proctype thread(byte me)
{
    byte stop;
    bool ours, has_started;
end:
    do
    :: !finished -> assert(!scanning)
    :: atomic { me == 0 && !has_started && !finished ->
                has_started = true; alive[1] = true; run thread(1) }
    :: atomic { !(me == 0 && setuid_owed) && !finished -> alive[me] = false; queued[me] = 0; break }
    :: atomic { queued[me] -> queued[me]-- }
       atomic {
           ours = requested[me];
#ifndef MUTANT_REQUEST_NOT_CONSUMED
           requested[me] = false
#endif
       }
       if
       :: ours ->
          stop = generation;
          if
          :: stop % 2 -> parked_in[me] = stop; generation != stop
          :: else
          fi;
          stop = 0
       :: else -> atomic { assert(me == 0 && setuid_owed); setuid_owed = false }
       fi
    od
}

proctype setuid()
{
end:
    atomic { alive[0] && !finished -> setuid_owed = true; queued[0]++ }
}

proctype auditor()
{
    byte stops, t, counted, accounted;
    for (stops : 1 .. STOPS) {
        generation++;
        each(t) {
            if
            :: must_park(t) && requested[t] && alive[t] -> goto resume
            :: else
            fi
        }
round:
        each(t) {
            if
            :: atomic { must_park(t) && !requested[t] -> requested[t] = true }
               atomic { queued[t] = queued[t] + alive[t] }
            :: else
            fi
        }
        each(t) {
            if
            :: !must_park(t)
            :: atomic { must_park(t) && !alive[t] -> known[t] = false }
            :: must_park(t) -> goto resume
            fi
        }
#ifndef MUTANT_NO_COUNT_IN_PROC
        counted = alive[0] + alive[1];
        accounted = (known[0] && parked(0)) + (known[1] && parked(1));
        if
        :: counted != accounted ->
           each(t) { known[t] = known[t] || alive[t] }
           goto round
        :: else
        fi;
#endif
        scanning = true;
        scanning = false;
resume:
        atomic { generation++; counted = 0; accounted = 0 }
    }
    finished = true
}

init
{
    atomic { alive[0] = true; known[0] = true; run thread(0); run auditor(); run setuid() }
    timeout;
    assert(finished && !setuid_owed)
}
