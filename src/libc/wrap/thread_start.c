/* New threads make themselves known before they run any of the program's code, so that they can be
 * stopped without /proc. */
#include "audit/audit.h"
#include "diagnose/dangling.h"
#include "libc/alloc/malloc.h"
#include "os/next.h"
#include "os/own_thread.h"
#include "process/exclusion.h"
#include "process/startup.h"
#include "runtime/pools.h"
#include "world/handlers.h"
#include "world/threads.h"

#include <errno.h>
#include <pthread.h>
#include <threads.h>

/* A heap block, which keeps `argument` visible until the thread can be stopped. */
struct start {
    union {
        void *(*posix)(void *);
        thrd_start_t c11;
    } body;
    void *argument;
    size_t stack_bytes;
};

static struct start *describe_start(void *argument, const pthread_attr_t *attributes)
{
    if (!startup_unless_excluded())
        return NULL;
    int saved_errno = errno;
    audit_notice_fork(false);
    thread_arrives(0);
    threads_expect_company();
    struct start *start =
        role == ROLE_SERVING || malloc_is_ours() ? own_malloc(sizeof *start) : NULL;
    errno = saved_errno;
    if (!start)
        return NULL;
    pthread_attr_t defaults;
    pthread_attr_init(&defaults);
    start->argument = argument;
    pthread_attr_getstacksize(attributes ? attributes : &defaults, &start->stack_bytes);
    pthread_attr_destroy(&defaults);
    return start;
}

static struct start arrive(struct start *start)
{
    my_start_routine = start->body.posix;
    thread_arrives(start->stack_bytes);
    struct start copy = *start;
    dangling_overlook(start); /* glibc keeps pointing to it */
    own_free(start);
    return copy;
}

static void *run_posix(void *start)
{
    struct start copy = arrive(start);
    return copy.body.posix(copy.argument);
}

static int run_c11(void *start)
{
    struct start copy = arrive(start);
    return copy.body.c11(copy.argument);
}

/* Ends our threads, in case they have taken the last places that a limit allows. Returns whether
 * there were any. */
static bool make_room(void)
{
    if (!own_threads_running())
        return false;
    own_threads_give_way();
    EXCLUDE(EXCLUDE_THREADS);
    return true;
}

EXPORT int pthread_create(pthread_t *restrict thread, const pthread_attr_t *restrict attributes,
                          void *(*body)(void *), void *restrict argument)
{
    struct start *start = describe_start(argument, attributes);
    if (!start)
        return NEXT(pthread_create)(thread, attributes, body, argument);
    start->body.posix = body;
    int error = NEXT(pthread_create)(thread, attributes, run_posix, start);
    if (error == EAGAIN && audit_make_room_for_program())
        error = NEXT(pthread_create)(thread, attributes, run_posix, start);
    if (error == EAGAIN && make_room())
        error = NEXT(pthread_create)(thread, attributes, run_posix, start);
    if (error)
        own_free(start);
    handlers_note_glibcs();
    return error;
}

EXPORT int thrd_create(thrd_t *thread, thrd_start_t body, void *argument)
{
    struct start *start = describe_start(argument, NULL);
    if (!start)
        return NEXT(thrd_create)(thread, body, argument);
    start->body.c11 = body;
    int result = NEXT(thrd_create)(thread, run_c11, start);
    if (result != thrd_success && audit_make_room_for_program())
        result = NEXT(thrd_create)(thread, run_c11, start);
    if (result != thrd_success && make_room())
        result = NEXT(thrd_create)(thread, run_c11, start);
    if (result != thrd_success)
        own_free(start);
    handlers_note_glibcs();
    return result;
}

EXPORT int pthread_key_create(pthread_key_t *key, void (*destructor)(void *))
{
    int error = NEXT(pthread_key_create)(key, destructor);
    return error == EAGAIN && arrivals_give_up_key() ? NEXT(pthread_key_create)(key, destructor)
                                                     : error;
}

EXPORT int tss_create(tss_t *key, tss_dtor_t destructor)
{
    int result = NEXT(tss_create)(key, destructor);
    return result != thrd_success && arrivals_give_up_key() ? NEXT(tss_create)(key, destructor)
                                                            : result;
}
