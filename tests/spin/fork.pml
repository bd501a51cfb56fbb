/* fork beside audits and allocation: src/libc/wrap/fork.c, audit_before_fork and roots_stop. One thread
 * forks, two allocate, perhaps under stdio's lock, and may audit, and the auditor runs as well.
 *
 * Checked: nothing deadlocks, and the child gets no half-changed heap or registry and no
 * half-finished audit. */

bool stdio_lock, audit_lock, registry_lock, zone_lock;
bool heap_changing, registry_changing, auditing;
pid stopper;
bool stopped;

#define acquire(lock) atomic { !lock -> lock = true }
#define release(lock) lock = false

/* A thread that holds a lock, or waits for one, can still be stopped. */
#define UNLESS_STOPPED provided (!stopped || stopper == _pid)

inline change_heap()
{
    acquire(zone_lock);
    heap_changing = true;
    heap_changing = false;
    release(zone_lock)
}

inline audit()
{
    auditing = true;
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
    auditing = false
}

active proctype auditor() UNLESS_STOPPED
{
    acquire(audit_lock);
    audit();
    release(audit_lock)
}

active [2] proctype allocator() UNLESS_STOPPED
{
    bool in_stdio;
    if
    :: acquire(stdio_lock); in_stdio = true
    :: acquire(registry_lock); registry_changing = true; registry_changing = false;
       release(registry_lock)
    fi;
    change_heap();
    if
    :: acquire(audit_lock); audit(); release(audit_lock)
    :: skip
    fi;
    if
    :: in_stdio -> release(stdio_lock)
    :: else
    fi
}

active proctype forker() UNLESS_STOPPED
{
#ifndef MUTANT_STDIO_LOCKED_LAST
    acquire(stdio_lock);
#endif
#ifndef MUTANT_FORK_DURING_AUDIT
    acquire(audit_lock);
#endif
    acquire(registry_lock);
#ifndef MUTANT_HEAP_NOT_LOCKED
    acquire(zone_lock);
#endif
#ifdef MUTANT_STDIO_LOCKED_LAST
    acquire(stdio_lock);
#endif

    assert(!heap_changing && !registry_changing && !auditing);

#ifndef MUTANT_HEAP_NOT_LOCKED
    release(zone_lock);
#endif
    release(registry_lock);
#ifndef MUTANT_FORK_DURING_AUDIT
    release(audit_lock);
#endif
    release(stdio_lock)
}
