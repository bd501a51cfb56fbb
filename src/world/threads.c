#include "world/threads.h"

#include "base/sys.h"
#include "os/own_thread.h"
#include "os/process.h"

#include <linux/futex.h>
#include <string.h>

enum { BUCKETS = 128 };

struct lock registry_lock = LOCK_OF_RANK(LOCK_REGISTRY);
struct thread *_Atomic all_threads;
THREAD_LOCAL struct thread *this_thread;

static struct thread *_Atomic buckets[BUCKETS];
static struct thread first_record; /* so that a process that never allocates maps nothing */
static THREAD_LOCAL size_t my_stack_bytes;

/* The first thread's id stays in use until the last thread exits. It therefore ends holding this
 * robust mutex, which the kernel marks. */
static pthread_mutex_t first_thread_lives;

static struct thread *find_in_bucket(pid_t bucket_of, pid_t id)
{
    struct thread *thread = load_acquire(&buckets[bucket_of % BUCKETS]);
    while (thread && load_relaxed(&thread->id) != id)
        thread = load_acquire(&thread->next_in_bucket);
    return thread;
}

struct thread *thread_find(pid_t id)
{
    return find_in_bucket(id, id);
}

void thread_equip(struct thread *thread)
{
    void *room = thread->vectors ? NULL : arena_allocate(&audit_arena, arch_vector_bytes());
    if (room)
        store_release(&thread->vectors, memset(room, 0, arch_vector_bytes()));
}

/* An id may come round again before any stop has noticed that its last thread has gone. */
static void make_new(struct thread *thread, uint32_t kept_flags)
{
    atomic_fetch_and(&thread->state, kept_flags);
    thread->inert = false;
    thread->handle = 0;
    thread->stack_bytes = 0;
    thread->alternate_end = 0;
    thread->watch = (struct watch){0};
}

struct thread *threads_add(pid_t id)
{
    struct thread *thread = find_in_bucket(id, 0);
    if (!thread) {
        thread = all_threads ? arena_allocate(&audit_arena, sizeof *thread) : &first_record;
        if (!thread)
            return NULL;
        *thread = (struct thread){.next_in_bucket = buckets[id % BUCKETS], .next = all_threads};
        store_release(&all_threads, thread);
        store_release(&buckets[id % BUCKETS], thread);
    }
    make_new(thread, 0);
    store_release(&thread->id, id);
    return thread;
}

static void record_caller(uint32_t kept_flags)
{
    pid_t id = sys_gettid();
    struct thread *thread = thread_find(id);
    if (thread)
        make_new(thread, kept_flags);
    else if (!(thread = threads_add(id)))
        return;
    thread->handle = pthread_self();
    thread->stack_bytes = my_stack_bytes;
    this_thread = thread;
}

void threads_add_caller(size_t stack_bytes)
{
    my_stack_bytes = max_size(my_stack_bytes, stack_bytes);
    lock_acquire(&registry_lock);
    /* This call delivers what an abandoned stop may have sent. If it cannot, the request stands. */
    bool deaf = sys_signal_mask(SIG_BLOCK, 0) & SIGNAL_BIT(SIGNAL_SETXID);
    record_caller(deaf ? THREAD_REQUESTED : 0);
    struct thread *first = thread_find(process_id());
    if (this_thread && first && first != this_thread) {
        thread_equip(first);
        thread_equip(this_thread);
    }
    lock_release(&registry_lock);
}

void threads_expect_company(void)
{
    if (!this_thread || this_thread->vectors || lock_held(LOCK_REGISTRY))
        return;
    lock_acquire(&registry_lock);
    thread_equip(this_thread);
    lock_release(&registry_lock);
}

void threads_note_leaving(void)
{
    if (sys_gettid() != process_id() || first_thread_lives.__data.__lock)
        return;
    pthread_mutexattr_t robust;
    pthread_mutexattr_init(&robust);
    pthread_mutexattr_setrobust(&robust, PTHREAD_MUTEX_ROBUST);
    if (pthread_mutex_init(&first_thread_lives, &robust) == 0)
        pthread_mutex_lock(&first_thread_lives);
    pthread_mutexattr_destroy(&robust);
}

bool thread_check_on(struct thread *thread)
{
    if (sys_thread_is_gone(process_id(), thread->id))
        store_relaxed(&thread->id, 0);
    else if (thread->id == process_id() &&
             (__atomic_load_n(&first_thread_lives.__data.__lock, __ATOMIC_ACQUIRE) &
              FUTEX_OWNER_DIED))
        thread->inert = true;
    return thread->id && !thread->inert;
}

void threads_forget_others(void)
{
    for_each_thread (thread)
        store_relaxed(&thread->id, 0);
    if (first_thread_lives.__data.__lock)
        first_thread_lives = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    this_thread = NULL;
    /* A signal handler that forked may have interrupted the holder of either lock. */
    if (!lock_held(LOCK_ARENA))
        record_caller(0);
}

void threads_forget_own(void)
{
    for (unsigned place = 0; place < OWN_THREAD_PLACES; place++) {
        struct thread *stale = own_thread_id(place) ? thread_find(own_thread_id(place)) : NULL;
        if (stale)
            store_relaxed(&stale->id, 0);
    }
}
