/* The stop of src/world/: gate.c, handlers.c, blocked.c, parking.c and stop.c, with audit/elders.c.
 *
 * Thread 0 is known. At any time it may run, make a gated call, block outside the gate, or exit; a
 * handler of the program's may run on it in a gated call, and jump out; and it may start thread 1
 * behind the library's back, which runs, blocks outside the gate or exits. glibc may send our signal
 * for setuid. The auditor may signal a blocked thread or leave it alone, may lose patience, and may
 * take a thread that is merely off its processor for blocked. A thread's clock may stand still while
 * it runs, and the count of its turns may be hidden. A queued signal comes before the program does.
 *
 * One block is followed. It may be allocated at any time, and thread 0 may take the only pointer to
 * it into a register whenever it runs. The block, thread 1 and setuid are searched one at a time.
 *
 * Checked: an audit that succeeds saw no thread run during its scan, and does not release the block
 * while a register points to it; our signal never interrupts a gated call; every signal of glibc's
 * reaches its handler, and no other does; no thread stays held. */

#define THREADS 2
#define STOPS (2 + (subject == BLOCK))
#define each(t) for (t : 0 .. (subject == STRANGER))

mtype = { BLOCK, STRANGER, SETUID };
mtype subject;

bool alive[THREADS], known[THREADS], waiting[THREADS], parked[THREADS], held[THREADS];
bool requested[THREADS], left_alone[THREADS];
bool moved[THREADS];   /* it has run since the auditor last took it for newly asleep */
bool vouched[THREADS]; /* the count of its turns, which would show that, was read then */
byte queued[THREADS];
bool scanning, disturbed, setuid_owed, has_started, finished;

bool allocated, in_register, in_frame, in_context;
bool has_roll, on_roll;

#define at_rest(t) (waiting[t] || parked[t])
#define is_other(t) (known[t] && alive[t])

/* has_run is what the auditor is sure to learn. A clock that moves can only make it give up. */
#if defined MUTANT_CLOCK_IS_BELIEVED
#define witnessed(t) true
#define has_run(t) (!alive[t] || vouched[t] && moved[t])
#elif defined MUTANT_SIGNAL_VOUCHES_ONCE_TAKEN
#define witnessed(t) (vouched[t] || requested[t])
#define has_run(t) (!alive[t] || vouched[t] && moved[t])
#else
#define witnessed(t) (vouched[t] || requested[t])
#define has_run(t) (!alive[t] || (vouched[t] -> moved[t] : !requested[t] && !parked[t]))
#endif

inline run_program()
{
    atomic {
        moved[me] = true;
        disturbed = disturbed || scanning;
        if
        :: me == 0 && allocated -> in_register = true
        :: me == 0 -> in_register = false
        :: me != 0
        fi
    }
}

inline take_signal()
{
    atomic { queued[me]--; moved[me] = true }
    if
    :: atomic { requested[me] ->
           parked[me] = true;
           in_context = (me == 0 -> in_register : in_context);
#ifndef MUTANT_REQUEST_NOT_CONSUMED
           requested[me] = false
#endif
       }
       atomic { !held[me] -> parked[me] = false; in_context = in_context && me != 0 }
    :: atomic { !requested[me] -> assert(me == 0 && setuid_owed); setuid_owed = false }
    fi
}

/* The return from any system call delivers what is queued. */
inline take_signals()
{
    do
    :: queued[me] -> take_signal()
    :: else -> break
    od
}

inline pass_gate()
{
#ifdef MUTANT_GATE_NEVER_SHUT
    waiting[me] = false
#else
    atomic { !held[me] -> waiting[me] = false; in_frame = false }
#endif
}

proctype thread(byte me)
{
    bool late;
end:
    do
    :: atomic { !finished && !queued[me] -> run_program() }
    :: queued[me] -> take_signal()
    :: atomic { subject == STRANGER && me == 0 && !has_started && !finished ->
                has_started = true; moved[me] = true; alive[1] = true; moved[1] = true; run thread(1) }
    :: atomic { !(me == 0 && setuid_owed) && !finished ->
                alive[me] = false; moved[me] = true; queued[me] = 0;
                in_register = in_register && me != 0; break }
    :: atomic { me == 0 && !finished ->
                moved[me] = true; in_frame = in_register; waiting[me] = true;
                late = held[me] || requested[me] }
#ifndef MUTANT_ENTRY_IGNORES_REQUEST
       if
       :: late -> !held[me]; take_signals()
       :: else
       fi;
#endif
       late = false;
       do
       :: atomic { queued[me] -> assert(!requested[me]) } take_signal()
       :: pass_gate(); break
       :: !finished -> /* a handler of the program's, which returns into the call or jumps out */
#ifndef MUTANT_HANDLER_ON_GATED_THREAD
          pass_gate();
#endif
          atomic { if :: !queued[me] -> run_program() :: else fi }
          break
       od
    od
}

proctype setuid()
{
end:
    atomic { subject == SETUID && alive[0] && !finished -> setuid_owed = true; queued[0]++ }
}

proctype allocator()
{
end:
    atomic { subject == BLOCK && !finished -> allocated = true }
}

/* Reads the clock of each thread that is outside the gate, and may leave it alone. */
inline judge()
{
    each(t) {
        atomic {
            if
            :: is_other(t) && !held[t] && !at_rest(t) ->
               if
               :: moved[t] || !witnessed(t) ->
                  anew[t] = true;
                  moved[t] = false;
                  if :: vouched[t] = true :: vouched[t] = false fi
               :: witnessed(t) /* and its clock has stood still */
               fi;
               if
               :: witnessed(t) -> left_alone[t] = true
               :: left_alone[t] = false
               fi
            :: else
            fi
        }
    }
}

proctype auditor()
{
    byte stops, t, counted;
    bool anew[THREADS], candidate, unknown, spoilt, struck;
    for (stops : 1 .. STOPS) {
        candidate = allocated;
round:  skip;
        judge();
        each(t) {
            atomic {
                if
                :: known[t] && !held[t] ->
                   held[t] = true;
                   left_alone[t] = left_alone[t] && !at_rest(t);
                   counted = !at_rest(t) && !left_alone[t] && !requested[t]
                :: else -> counted = 0
                fi
            }
            if
            :: counted ->
#ifndef MUTANT_SIGNAL_VOUCHES_FOR_THE_PAST
               anew[t] = anew[t] || !vouched[t];
#endif
               requested[t] = true; queued[t] = queued[t] + alive[t]
            :: else
            fi
        }
        each(t) {
            if
            :: !known[t] || at_rest(t) || left_alone[t]
            :: atomic { known[t] && !alive[t] && !left_alone[t] -> known[t] = false }
            :: known[t] && !at_rest(t) && !left_alone[t] -> goto resume
            fi
        }
#ifndef MUTANT_NO_COUNT_IN_PROC
        if
        :: atomic { alive[0] + alive[1] != known[0] + known[1] ->
                    each(t) { known[t] = alive[t]; left_alone[t] = left_alone[t] && alive[t] } }
           goto round
        :: else
        fi;
#endif
        atomic {
            unknown = left_alone[0] || left_alone[1];
            spoilt = (left_alone[0] && anew[0]) || (left_alone[1] && anew[1]);
#ifdef MUTANT_OLD_BLOCK_TAKEN_FOR_YOUNG
            if :: unknown && !has_roll -> on_roll = allocated :: else fi;
#else
            if :: unknown && (spoilt || !has_roll) -> on_roll = allocated :: else fi;
#endif
            has_roll = unknown;
            on_roll = on_roll && unknown;
            anew[0] = false; anew[1] = false;
            struck = on_roll || (known[0] && !left_alone[0] && (parked[0] -> in_context : in_frame));
            scanning = true
        }
        atomic {
            scanning = false;
#ifndef MUTANT_WAKES_DURING_SCAN
            unknown = (left_alone[0] && has_run(0)) || (left_alone[1] && has_run(1));
#else
            unknown = false;
#endif
            /* If a thread had only just gone to sleep, the audit is not verified. */
            if
            :: spoilt -> assert(!candidate || struck)
            :: !spoilt && !unknown -> assert(!disturbed && (!candidate || struck || !in_register))
            :: else
            fi
        }
resume: skip;
        each(t) { atomic { held[t] = false; left_alone[t] = false } }
        atomic { disturbed = false; counted = 0; unknown = false; spoilt = false; struck = false;
                 candidate = false; t = 0 }
    }
    finished = true
}

init
{
    atomic {
        if :: subject = BLOCK :: subject = STRANGER :: subject = SETUID fi;
        alive[0] = true; known[0] = true; moved[0] = true;
        run thread(0); run auditor(); run setuid(); run allocator()
    }
    timeout;
    assert(finished && !setuid_owed)
}
