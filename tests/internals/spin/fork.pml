/* fork beside audits, allocation, pthread_atfork, popen and a signal handler that forks too:
 * src/libc/wrap/fork.c, src/audit/handover.c, src/os/work.c and roots_stop.
 *
 * Checked: nothing deadlocks, and the child gets no half-changed heap or registry, no half-made
 * step of an audit, and none of its parent's candidates. A fork does not wait for a whole audit:
 * the auditor here does not go past its first step until one has been made. */

#define NOBODY 255

/* glibc's. fork takes the first again after each handler, and the others after the last. */
bool atfork_lock, popen_lock;

/* Recursive: each is taken before it knows its owner. */
typedef recursive { bool taken; byte owner = NOBODY; byte depth };
recursive handler_list, stdio;

bool audit_lock, step_lock, registry_lock, zone_lock;
bool heap_changing, registry_changing, stepping, candidates, forked;
bool signals_blocked, in_handler;
pid stopper;
bool stopped;

#define acquire(lock) atomic { !lock -> lock = true }
#define release(lock) lock = false

/* A thread that holds a lock, or waits for one, can still be stopped. */
#define UNLESS_STOPPED provided (!stopped || stopper == _pid)

/* The handler runs on the forking thread, and so shares its name. */
#define FORKER 0

inline enter(lock, me)
{
    if
    :: lock.owner == me
    :: lock.owner != me -> acquire(lock.taken); lock.owner = me
    fi;
    lock.depth++
}

inline leave(lock)
{
    atomic {
        lock.depth--;
        if
        :: lock.depth == 0 -> lock.owner = NOBODY; lock.taken = false
        :: else
        fi
    }
}

inline change_heap()
{
    acquire(zone_lock);
    heap_changing = true;
    heap_changing = false;
    release(zone_lock)
}

inline next_step()
{
#ifndef MUTANT_AUDIT_IN_ONE_STEP
#ifndef MUTANT_STEP_ENDS_HALF_MADE
    stepping = false;
#endif
    release(step_lock);
#endif
    forked || !patient;
#ifndef MUTANT_AUDIT_IN_ONE_STEP
    acquire(step_lock);
#endif
    stepping = true
}

inline audit()
{
    acquire(step_lock);
    stepping = true;
    candidates = true;
    next_step();
    acquire(registry_lock);
#ifdef MUTANT_ZONE_LOCKED_INSIDE_STOP
    atomic { stopper = _pid; stopped = true }
    acquire(zone_lock);
#else
    acquire(zone_lock);
    atomic { stopper = _pid; stopped = true }
#endif
    assert(!heap_changing && !registry_changing);
    release(zone_lock);
    release(registry_lock);
    stopped = false;
    change_heap();
    candidates = false;
    stepping = false;
    release(step_lock);
    release(audit_lock)
}

inline check_child()
{
    assert(!heap_changing && !registry_changing && !stepping);
#ifdef MUTANT_CHILD_KEEPS_CANDIDATES
    assert(!candidates)
#else
    assert(!candidates || audit_lock) /* work_forget tells the child to drop them */
#endif
}

inline fork()
{
#ifndef MUTANT_SIGNALS_OPEN
    signals_blocked = true;
#endif
#ifndef MUTANT_ATFORK_NOT_KEPT_OUT
    enter(handler_list, FORKER);
#endif
#ifndef MUTANT_STDIO_LOCKED_LAST
    enter(stdio, FORKER);
#endif
#ifndef MUTANT_FORK_DURING_STEP
    acquire(step_lock);
#endif
    acquire(registry_lock);
#ifndef MUTANT_HEAP_NOT_LOCKED
    acquire(zone_lock);
#endif

    acquire(atfork_lock);
    enter(stdio, FORKER);
    acquire(popen_lock);
    atomic { check_child(); forked = true }
    release(popen_lock);
    leave(stdio);
    release(atfork_lock);

#ifndef MUTANT_STDIO_LOCKED_LAST
    leave(stdio);
#endif
#ifndef MUTANT_ATFORK_NOT_KEPT_OUT
    leave(handler_list);
#endif
#ifndef MUTANT_HEAP_NOT_LOCKED
    release(zone_lock);
#endif
    release(registry_lock);
#ifndef MUTANT_FORK_DURING_STEP
    release(step_lock);
#endif
    signals_blocked = false
}

active proctype forker() provided ((!stopped || stopper == _pid) && !in_handler)
{
    fork()
}

active proctype handler() UNLESS_STOPPED
{
    atomic { !signals_blocked -> in_handler = true }
    fork();
    in_handler = false
}

active proctype auditor() UNLESS_STOPPED
{
    bool patient = true;
    acquire(audit_lock);
    audit()
}

/* Audits only if nobody else is, as a free does. */
inline allocate()
{
    change_heap();
    if
    :: atomic { !audit_lock -> audit_lock = true } audit()
    :: skip
    fi
}

active proctype other() UNLESS_STOPPED
{
    bool patient;
    if
    :: enter(stdio, _pid); allocate(); leave(stdio)
    :: acquire(registry_lock); registry_changing = true; registry_changing = false;
       release(registry_lock);
       allocate()
    ::
#ifndef MUTANT_ATFORK_NOT_KEPT_OUT
       enter(handler_list, _pid);
#endif
       acquire(atfork_lock); allocate(); release(atfork_lock);
#ifndef MUTANT_ATFORK_NOT_KEPT_OUT
       leave(handler_list)
#endif
    ::
#ifndef MUTANT_POPEN_NOT_KEPT_OUT
       enter(stdio, _pid);
#endif
       acquire(popen_lock); allocate(); release(popen_lock);
#ifndef MUTANT_POPEN_NOT_KEPT_OUT
       leave(stdio)
#endif
    fi
}
