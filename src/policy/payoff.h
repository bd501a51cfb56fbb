/* Whether it pays to keep pages armed between audits, for young audits or to skip pointer-free
 * pages. Every first write to an armed page faults, so a program that writes widely is better off
 * without. After each failed trial the next one waits twice as long. */
#ifndef MARKUS_POLICY_PAYOFF_H
#define MARKUS_POLICY_PAYOFF_H

#include "audit/outcome.h"

/* Whether young audits are worth making, or worth a trial. Locks: none. */
bool payoff_favours_young(void);

/* Judges a concurrent audit that has finished. Returns whether pages should stay armed.
 * Locks: LOCK_AUDIT. */
bool payoff_judge(const struct audit *audit);

#endif
