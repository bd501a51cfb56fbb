/* Concurrent and young audits: src/audit/mark_concurrent.c, snapshot.c, tracker.c and history.c.
 * There is one block, and any number of audits and rounds.
 *
 * The program allocates the block, frees it, copies its address between a register and pages, and
 * may move a page's mapping, which ends the tracking of that page in silence.
 *
 * Checked: nothing points to the block when it is released. */

#define PAGES 2
#define OLD 2
#define ALL ((1 << PAGES) - 1)
#define bit(page) (1 << (page))

mtype = { FREE, LIVE, QUARANTINED };
mtype state = FREE;
byte age = OLD; /* in epochs, up to OLD */
bool in_register, stopped, history_is_whole;

/* Sets of pages. The first three are facts, and the others are what the library believes. */
byte pointing, registered, written;
byte tracked, last_epoch, this_epoch, pointer_free;

#define write(page, value) \
    pointing = pointing & ~bit(page) | (value) << (page); written = written | bit(page) & registered

#define use(page) \
    :: d_step { in_register -> write(page, 1) } \
    :: d_step { write(page, 0) } \
    :: d_step { pointing & bit(page) -> in_register = true }

active proctype program() provided (!stopped)
{
end:
    do
    :: d_step { state == FREE -> state = LIVE; age = 0; in_register = true }
    :: d_step { state == LIVE -> state = QUARANTINED }
    :: in_register = false
    use(0)
    use(1)
    :: d_step { /* mremap of page 0 onto page 1 */
           pointing = (pointing & 1) << 1; registered = 0; written = 0 }
    od
}

inline tracker_changes()
{
#ifndef MUTANT_REPLACED_MAPPING_TRUSTED
    tracked = tracked & registered;
#endif
    /* A page that is replaced between these two questions is found in the next round. */
    pages = written & tracked | ALL & ~tracked
}

inline tracker_arm(page)
{
    if
    :: d_step { pages & ~tracked & bit(page) ->
                registered = registered | bit(page); tracked = tracked | bit(page);
                written = written | bit(page) }
    :: skip /* not worth tracking */
    fi;
    if
    :: d_step { written & tracked & bit(page) ->
                written = written & ~bit(page); pages = pages | bit(page) }
    :: skip /* spared */
    fi
}

inline history_record()
{
    d_step {
        this_epoch = this_epoch | pages;
#ifndef MUTANT_WRITTEN_PAGE_SKIPPED
        pointer_free = pointer_free & ~pages
#endif
    }
}

inline plan_first_round()
{
    if
    :: young ->
#ifdef MUTANT_OLD_BLOCK_TAKEN_FOR_YOUNG
       candidate = state == QUARANTINED;
#else
       candidate = state == QUARANTINED && age < OLD;
#endif
       d_step { pages = pages | last_epoch | this_epoch; last_epoch = this_epoch;
                this_epoch = 0; age = age + (age < OLD) }
    :: else -> d_step { pages = ALL & ~pointer_free; last_epoch = 0; this_epoch = 0; age = OLD;
                        history_is_whole = true }
    fi;
    young = false
}

inline scan(page)
{
    d_step {
        candidate = candidate && !(pages & pointing & bit(page));
        pointer_free = pointer_free | pages & ~pointing & bit(page);
        pages = pages & ~bit(page)
    }
}

inline release()
{
    d_step {
        if
        :: candidate -> assert(!in_register && !pointing); state = FREE; age = OLD
        :: else
        fi;
        candidate = false
    }
}

/* `pages` are those of the copy that point to the block. A fork may leave page 1 out. */
inline mark_by_snapshot()
{
    d_step { history_is_whole = false; pointer_free = 0; candidate = state == QUARANTINED }
    stopped = true;
    d_step { candidate = candidate && !in_register; pages = pointing }
    stopped = false;
    if
    :: skip
    :: pages = pages & ~bit(1);
#ifndef MUTANT_SNAPSHOT_TRUSTED
       candidate = false
#endif
    fi;
    d_step { candidate = candidate && !pages; pages = 0 }
}

active proctype auditor()
{
    byte pages;
    bool young, candidate, first_round;
    do
    ::  mark_by_snapshot();
        release()
    ::  if
        :: history_is_whole -> young = true
        :: young = false; candidate = state == QUARANTINED
        fi;
        first_round = true;
        do
        ::  tracker_changes();
            tracker_arm(0);
            tracker_arm(1);
            history_record();
            if
            :: first_round -> plan_first_round(); first_round = false
            :: else
            fi;
            scan(0);
            scan(1);
            if
            :: break
            :: skip
            fi
        od;

        stopped = true;
#ifndef MUTANT_NO_SECOND_LOOK
        tracker_changes();
        history_record();
#endif
        d_step { candidate = candidate && !in_register && !(pages & pointing); pages = 0 }
        stopped = false;

#ifdef MUTANT_RELEASE_ONE_AUDIT_EARLY
        candidate = candidate || state == QUARANTINED && age == 0;
#endif
        release()
    od
}
