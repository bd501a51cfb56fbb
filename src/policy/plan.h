/* When to audit, and how. Nothing here takes a lock, makes a system call or reads a global. */
#ifndef MARKUS_POLICY_PLAN_H
#define MARKUS_POLICY_PLAN_H

#include "policy/lessons.h"

/* The audit to make now, if its urgency is not URGENCY_NONE or somebody insists. */
struct plan policy_plan(const struct lessons *lessons, const struct facts *facts);

/* Freed bytes that hold pages and that no audit has considered. */
size_t policy_unaudited_bytes(const struct lessons *lessons, const struct facts *facts);

/* Only a thread can give memory back while the program sleeps. It looks in every IDLE_TICK_NS, and
 * finds the program quiet if that has freed less than QUIET_BYTES. Without one, little is kept. */
#define IDLE_TICK_NS (500 * NS_PER_MS)
#define QUIET_BYTES (1 * MIB)
#define MOST_UNATTENDED_BYTES (32 * MIB)

enum idle_care { IDLE_NEEDS_NOTHING, IDLE_WORTH_WAKING, IDLE_WORTH_A_THREAD };
enum idle_care policy_idle_care(const struct lessons *lessons, const struct facts *facts);
bool policy_audits_when_quiet(const struct lessons *lessons, const struct facts *facts);

/* Some programs call malloc_trim after every request. A thorough trim, which visits every span and
 * may audit, is followed by a rest of so many times its length, unless there is much to give back.
 */
enum { REST_PER_TRIM = 16 };
bool policy_trims_thoroughly(const struct lessons *lessons, const struct facts *facts,
                             uint64_t rested_ns, size_t freed_since);
bool policy_audits_to_trim(const struct lessons *lessons, const struct facts *facts);

/* Making room for a request that has been refused is followed by a rest too. `gained_bytes` have
 * been freed since. */
enum { REST_PER_ROOM_MADE = 64 };
bool policy_makes_room(size_t size, size_t gained_bytes, bool rested);

#endif
