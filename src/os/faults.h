/* Reading memory that may fault: truncated files, guard regions, mappings that have gone. The
 * program owns SIGSEGV and SIGBUS, so we borrow them only while it is stopped and cannot tell. */
#ifndef MARKUS_OS_FAULTS_H
#define MARKUS_OS_FAULTS_H

#include "base/base.h"

#include <signal.h>

/* Whether the program has given this thread one through libc. */
INTERNAL THREAD_LOCAL bool faults_has_alternate_stack;

/* Locks: LOCK_AUDIT, with the program stopped from the one call to the other. */
bool faults_borrow(void);
void faults_return(void);

/* Between those, each thread that reads must open its signal mask and protection keys. It also
 * sets its alternate stack aside, where a fault would overwrite the frame of a handler that is
 * under way. If a filter forbids that, a thread that is parked on that stack must not read. */
struct fault_rights {
    uint64_t signal_mask;
    uint32_t keys;
    stack_t alternate;
};
struct fault_rights faults_enter(void);
void faults_leave(struct fault_rights rights);

/* Runs `body`. Returns false, and where it faulted, if it was cut short. Calls may nest. */
bool faults_try(void (*body)(void *), void *argument, uintptr_t *fault_address);

#endif
