/* When to audit, and how. Any thread may ask, without a lock; the answers are estimates. */
#ifndef MARKUS_POLICY_TRIGGER_H
#define MARKUS_POLICY_TRIGGER_H

#include "audit/outcome.h"

enum urgency {
    URGENCY_NONE,
    URGENCY_DUE,       /* start an audit */
    URGENCY_OVERDUE,   /* and slow down until it is done */
    URGENCY_DESPERATE, /* free nothing more until it is done */
};

/* If the heap is `growing`, an audit that would stop that may be due early. */
enum urgency trigger_urgency(bool growing);

/* Whether the next audit may be a young one. */
bool trigger_prefers_young(void);

/* The mode that the options and the size of the heap call for. */
enum audit_mode trigger_mode(void);

/* Freed bytes that hold pages and that no audit has considered. */
size_t trigger_unaudited_bytes(void);

/* About how many bytes a full audit would read. */
size_t trigger_work_bytes(void);

/* How many threads the last audit had to stop. */
size_t trigger_stopped_threads(void);

/* Around each audit. Locks: LOCK_AUDIT. */
void trigger_note_start(void);
void trigger_note_end(const struct audit *audit);

/* Counting the processors takes a stop, and matters only once several threads are busy. */
bool trigger_depends_on_processors(void);
void trigger_note_processors(unsigned count);

/* Whether concurrent audits can be had, as is assumed at first. They have to start sooner. */
void trigger_note_concurrency(bool concurrent);

#endif
