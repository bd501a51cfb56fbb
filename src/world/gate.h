/* The gate. A thread that makes one of the calls in libc/wrap/waits.c leaves its registers where an
 * audit can read them, and cannot come back to the program's code while a stop holds it. It need
 * not be signalled, then.
 *
 *   Invariant: a thread that is THREAD_WAITING runs only glibc's code for that call.
 *
 * So each way out passes the gate: the return, the unwinding of a cancellation, and a signal
 * handler (world/handlers.h), which is also how longjmp gets out. All of this is safe in a signal
 * handler, and leaves errno alone. */
#ifndef MARKUS_WORLD_GATE_H
#define MARKUS_WORLD_GATE_H

#include "os/next.h"
#include "world/threads.h"

enum gated_kind {
    GATED_PLAIN,
    GATED_OPENING,  /* may take a descriptor's number */
    GATED_FINISHING /* our own function, which finishes a call that our signal interrupted */
};

struct gated_call {
    struct next_definition *definition;
    enum gated_kind kind;
};

/* Defines `stub`, which calls the next definition of `function` behind the gate. It passes on seven
 * integer arguments, whatever they are. */
#define GATED_STUB(binding, stub, function, kind) \
    GATED_IN_VERSION(binding, stub, function, NULL, kind)
#define GATED_IN_VERSION(binding, stub, function, version, kind)                             \
    static NEXT_IN_VERSION(next_##stub, function, version);                                  \
    __attribute__((used)) static const struct gated_call call_##stub = {&next_##stub, kind}; \
    ARCH_JUMP_WITH(binding, stub, call_##stub, gate_call)

/* A higher layer may set this at start-up. It sees each call before the gate does. */
INTERNAL void (*gate_inspector)(const char *function, const uintptr_t *arguments);

/* If a higher layer sets this, each thread that is held calls it about ten times a second. */
INTERNAL void (*_Atomic gate_on_long_wait)(void);

/* The program is about to make a task that shares the caller's thread-local storage: until it calls
 * exec, as vfork's child does, or for good. */
void gate_share_storage(bool for_good);

/* Makes `thread`, which the caller has found by its id, this_thread. Returns false if it can't. */
bool gate_admit(struct thread *thread);

/* Clears THREAD_WAITING or THREAD_PARKED, as soon as no stop holds the thread. */
void gate_pass(struct thread *thread, uint32_t flag);

/* Waits for that much, and clears nothing. If `meanwhile` is not NULL it is called at each
 * gate_stir. */
void gate_await(struct thread *thread, void (*meanwhile)(void));

/* Sets THREAD_WAITING. Returns when no signal of ours can interrupt the call. */
void gate_wait_begins(struct thread *thread);

/* A thread that was asked to stop has set one of the two flags. */
void gate_announce(void);

/* False for good once a handler may have run on a waiting thread without passing the gate. */
bool gate_is_trusted(void);
void gate_distrust(void);

/* The rest is for the stop. Locks: LOCK_AUDIT. Between these two it may set THREAD_HELD. */
void gate_shut(void);
void gate_open(void);
void gate_forget(void); /* in a child that was made between them */

/* Wakes the threads that are held, to call their `meanwhile`. */
void gate_stir(void);

/* Counts calls of gate_announce. The second sleeps until the count reaches `wanted`, at most. */
uint32_t gate_announcements(void);
void gate_await_announcements(uint32_t wanted, uint64_t timeout_ns);

#endif
