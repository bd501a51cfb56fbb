#include "process/arrival.h"

#include "audit/audit.h"
#include "base/sys.h"
#include "diagnose/images.h"
#include "heap/cache.h"
#include "os/next.h"
#include "os/own_thread.h"
#include "os/process.h"
#include "process/exclusion.h"
#include "runtime/thread_stacks.h"
#include "world/remembered.h"
#include "world/signal_stack.h"
#include "world/threads.h"

#include <link.h>

static struct image loader;
static bool constructed;
static pthread_key_t exit_key;
static _Atomic bool has_exit_key;
static _Atomic unsigned program_threads;
static THREAD_LOCAL enum { STRANGER, COUNTED, LEAVING } standing;

static void on_thread_exit(void *unused)
{
    (void)unused;
    cache_flush();
    thread_leaves();
}

/* The libc of a dlmopen namespace counts its keys from 0 again, and keeps their values in the same
 * slots of each thread. So take the last key whose slot needs no malloc. Make it twice: a slot also
 * holds the generation of its key, and a value of another generation reads as NULL. */
static void make_exit_key(void)
{
    enum { SLOTS_IN_THREAD = 32 };
    pthread_key_t taken[SLOTS_IN_THREAD];
    size_t count = 0;
    while (count < COUNT(taken) && NEXT(pthread_key_create)(&taken[count], NULL) == 0)
        if (taken[count++] >= SLOTS_IN_THREAD - 1)
            break;
    if (count)
        pthread_key_delete(taken[--count]);
    has_exit_key = NEXT(pthread_key_create)(&exit_key, on_thread_exit) == 0;
    while (count)
        pthread_key_delete(taken[--count]);
}

void arrivals_init(void)
{
    make_exit_key();
    thread_arrives(0);
}

void thread_arrives(size_t stack_bytes)
{
    if (likely(standing != STRANGER) || own_thread_is_caller() || lock_any_held())
        return;
    audit_notice_fork(false);
    if (process_is_borrowed())
        return;
    standing = COUNTED;
    atomic_fetch_add(&program_threads, 1);
    threads_add_caller(stack_bytes);
    thread_stacks_add_mine(stack_bytes);
    if (sys_gettid() != process_id())
        remember_own_stack(stack_bytes);
    if (!has_exit_key)
        return;
    pthread_setspecific(exit_key, &exit_key);
    if (!has_exit_key) /* it has just become the program's */
        pthread_setspecific(exit_key, NULL);
}

bool arrivals_give_up_key(void)
{
    if (!atomic_exchange(&has_exit_key, false))
        return false;
    own_threads_give_way();
    EXCLUDE(EXCLUDE_THREADS);
    threads_note_leaving(); /* there will be no later chance */
    pthread_key_delete(exit_key);
    return true;
}

void thread_leaves(void)
{
    bool counted = standing == COUNTED;
    standing = LEAVING;
    signal_stack_give_up();
    thread_stacks_remove_mine();
    threads_note_leaving();
    bool last = counted && atomic_fetch_sub(&program_threads, 1) == 1;
    EXCLUDE(last ? EXCLUDE_THREADS : EXCLUDE_NOTHING);
}

void threads_recount_after_fork(void)
{
    atomic_store(&program_threads, standing == COUNTED);
}

bool may_start_threads(const void *caller)
{
    /* The loader frees memory under the locks that pthread_create takes. */
    bool in_loader = (uintptr_t)caller >= loader.start && (uintptr_t)caller < loader.end;
    return constructed && load_relaxed(&has_exit_key) && standing == COUNTED && !in_loader;
}

void allow_own_threads(void)
{
    own_threads_init();
    image_around(_r_debug.r_ldbase, &loader);
    constructed = true;
}
