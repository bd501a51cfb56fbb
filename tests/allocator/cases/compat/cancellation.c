/* The allocator has no cancellation point, and a thread that is cancelled leaves it working. */
#include "bystander.h"
#include "victims.h"

static atomic_bool survived;

static void *churn_with_cancellation_pending(void *unused)
{
    must(pthread_cancel(pthread_self()) == 0);
    churn(200 * MIB);
    free(filled(8 * MIB, 1));
    survived = true;
    pthread_testcancel();
    return unused;
}

CASE(pending_during_audits)
{
    must(join(start(churn_with_cancellation_pending, NULL)) == PTHREAD_CANCELED);
    check(survived, "the thread was cancelled inside malloc or free");
    expect_full_service();
}

static void clean_up(void *block)
{
    check(holds(block, 300, 3), "a cancelled thread's block changed");
    free(block);
    churn(MIB);
}

static void *spin_until_cancelled(void *ready)
{
    pthread_cleanup_push(clean_up, filled(300, 3));
    pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL);
    for (*(atomic_bool *)ready = true;;)
        opaque(NULL);
    pthread_cleanup_pop(false);
    return NULL;
}

static void *read_until_cancelled(void *ready)
{
    int ends[2];
    char byte;
    pthread_cleanup_push(clean_up, filled(300, 3));
    must(pipe(ends) == 0);
    *(atomic_bool *)ready = true;
    fail("read() gave %zd: %m", read(ends[0], &byte, 1));
    pthread_cleanup_pop(false);
    return NULL;
}

/* The request can arrive while the thread is stopped for an audit. */
static void cancel_beside_audits(void *(*body)(void *))
{
    start_churning();
    for (int i = 0; i < 100; i++) {
        atomic_bool ready = false;
        pthread_t thread = start(body, &ready);
        await(atomic_load(&ready), nap(1));
        must(pthread_cancel(thread) == 0 && join(thread) == PTHREAD_CANCELED);
    }
    stop_churning();
    expect_full_service();
}

CASE(asynchronous)
{
    cancel_beside_audits(spin_until_cancelled);
}

CASE(in_blocking_call)
{
    cancel_beside_audits(read_until_cancelled);
}
