/* The marker on libgc. libgc supplies the threads, the mark stack and the sharing of work. It owns
 * none of the program's blocks and stops no thread: all it ever marks is a set of tickets, whose
 * mark procedure is ours. */
#include "host.h"
#include "marker.h"

#include "base/base.h"

#define GC_THREADS
#define GC_NO_THREAD_REDIRECTS
#include <atomic_ops.h>
#include <gc/gc.h>
#include <gc/gc_mark.h>

/* A marker steals up to five entries at a time, so this many give one to each of sixteen. */
enum { TICKETS = 128 };

struct marker_job {
    marker_procedure *procedure;
    void *context;
    AO_t slices, most_threads;
    volatile AO_t next, joined;
};

static enum { UNSET, READY, UNUSABLE } state;
static void *tickets[TICKETS];
static struct marker_job *current;

bool marker_claim(struct marker_job *job, size_t *slice)
{
    *slice = AO_fetch_and_add1(&job->next);
    return *slice < job->slices;
}

/* May run more than once for a ticket, which does no harm. */
static struct GC_ms_entry *redeem_ticket(GC_word *ticket, struct GC_ms_entry *top,
                                         struct GC_ms_entry *limit, GC_word environment)
{
    (void)ticket, (void)limit, (void)environment;
    struct marker_job *job = current;
    if (job && AO_load(&job->next) < job->slices &&
        AO_fetch_and_add1(&job->joined) < job->most_threads)
        job->procedure(job, job->context);
    return top;
}

static void GC_CALLBACK push_tickets(void)
{
    GC_push_all_eager(tickets, tickets + TICKETS);
}

static void GC_CALLBACK ignore_warning(char *format, GC_word argument)
{
    (void)format, (void)argument;
}

/* Or libgc would ask /proc, which may have gone. */
static void name_stack_bottom(void *frame)
{
#if GC_VERSION_MAJOR == 8 && GC_VERSION_MINOR < 2
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
    GC_stackbottom = frame;
#else
    GC_set_stackbottom(NULL, &(struct GC_stack_base){.mem_base = frame});
#endif
}

static bool set_up(unsigned markers)
{
    if (!host_prepare(markers))
        return false;
    name_stack_bottom(__builtin_frame_address(0));
    GC_set_no_dls(1);
    GC_set_dont_precollect(1);
    GC_set_pages_executable(0);
    GC_set_handle_fork(0);
    GC_set_warn_proc(ignore_warning);
    GC_init();
    GC_disable(); /* until the tickets are made, which is all that it ever allocates */
    GC_clear_roots();
    GC_set_push_other_roots(push_tickets);

    unsigned descriptor = GC_MAKE_PROC(GC_new_proc(redeem_ticket), 0);
    int kind = (int)GC_new_kind(GC_new_free_list(), descriptor, 0, 1);
    bool complete = true;
    for (size_t i = 0; i < TICKETS; i++)
        complete &= (tickets[i] = GC_generic_malloc(2 * sizeof(void *), kind)) != NULL;
    GC_enable();
    GC_unregister_my_thread();
    return complete;
}

unsigned marker_start(unsigned wanted)
{
    if (state == UNSET && wanted > 1)
        state = set_up(wanted) ? READY : UNUSABLE;
    if (state != READY)
        return 1;
    if (!host_threads()) {
        GC_start_mark_threads();
        if (!host_threads())
            marker_end();
    }
    return 1 + host_threads();
}

void marker_run(marker_procedure *procedure, void *context, size_t slices, unsigned most_threads)
{
    struct marker_job job = {procedure, context, slices, most_threads, 0, 0};
    if (state == READY && host_threads() && most_threads > 1) {
        current = &job;
        GC_gcollect();
        current = NULL;
    }
    if (AO_load(&job.next) < slices)
        procedure(&job, context);
}

void marker_end(void)
{
    if (state != READY)
        return;
    /* libgc cannot end its markers, but it can forget them, as it does in a forked child. */
    host_end_threads();
    GC_atfork_prepare();
    GC_atfork_child();
}

void marker_before_fork(void)
{
    if (state == READY)
        GC_atfork_prepare();
}

void marker_after_fork_in_parent(void)
{
    if (state == READY)
        GC_atfork_parent();
}

void marker_after_fork_in_child(bool prepared)
{
    if (state != READY)
        return;
    host_forget_threads();
    if (prepared)
        GC_atfork_child();
    else
        state = UNUSABLE; /* a marker may have held one of libgc's locks */
}

#define TEXT_OF(number) #number
#define VERSION_TEXT(major, minor, micro) TEXT_OF(major) "." TEXT_OF(minor) "." TEXT_OF(micro)

const char *marker_name(void)
{
    return "libgc " VERSION_TEXT(GC_VERSION_MAJOR, GC_VERSION_MINOR, GC_VERSION_MICRO);
}
