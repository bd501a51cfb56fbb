/* Our background threads. Their stacks are metadata, so audits neither stop nor read them.
 * Locks: LOCK_AUDIT, for starting and joining. */
#ifndef MARKUS_OS_OWN_THREAD_H
#define MARKUS_OS_OWN_THREAD_H

#include "base/base.h"

#include <pthread.h>
#include <sys/types.h>

/* Place 0 is for the thread that runs audits in the background, and the rest for markers. */
enum { OWN_THREAD_AUDITOR = 0, OWN_THREAD_PLACES = 16 };

/* Call at start-up: it takes the loader's lock. */
void own_threads_init(void);

/* Returns once the thread is running, with every signal of the program blocked, and scheduled as
 * the process is. Calls malloc. */
bool own_thread_start(unsigned place, const char *name, void (*body)(void *), void *argument);

/* Waits until the kernel no longer counts the thread, if there is one in that place. */
void own_thread_join(unsigned place);

/* The kernel counts a thread for a moment after it has been joined. */
void await_thread_gone(pid_t id);

/* The program has been refused a thread, so none of ours is to start for some time. */
void own_threads_give_way(void);

/* In a new process, where none of them exists. glibc forgets its threads only in its own fork. */
void own_threads_forget(bool glibc_has_too);

/* Has each of them make a prctl, in the handler of SIGNAL_SETXID, which must call the second
 * function. That returns false if the signal was for something else. Locks: LOCK_STEP. */
enum { PRCTL_ARGUMENTS = 5 };
bool own_threads_follow(const long arguments[PRCTL_ARGUMENTS]);
bool own_thread_follows(void);

unsigned own_threads_running(void);
pid_t own_thread_id(unsigned place); /* 0 if the place is empty */
bool own_thread_has_id(pid_t id);
bool own_thread_is_caller(void);

/* The top of a stack on which a program's thread can run an audit. NULL when out of memory. */
void *own_stack_for_audits(void);

/* The same, but smaller, for a thread that helps with the marking. */
enum { OWN_HELPER_STACKS = 7 };
void *own_stack_for_helper(unsigned place);

/* Bytes of static TLS that lie beside each thread's descriptor, at most. */
size_t static_tls_bytes(void);

#endif
