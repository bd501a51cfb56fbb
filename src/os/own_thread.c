#include "os/own_thread.h"

#include "base/sys.h"
#include "format/segments.h"
#include "os/layout.h"
#include "os/mte.h"
#include "os/next.h"
#include "os/pages.h"
#include "os/process.h"
#include "os/sandbox.h"
#include "os/scheduling.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

/* libgc keeps a 64 KiB mark stack there, and we copy slices of memory to it. */
#define STACK_BYTES (384 * KIB)
#define STACK_GAP_BYTES (64 * KIB)
#define HELPER_STACK_BYTES (64 * KIB)
#define DESCRIPTOR_AND_SPARE_TLS_BYTES (16 * KIB)

/* Under a lower RLIMIT_NPROC, the program may have counted on every place. */
enum { FEWEST_PLACES = 256 };
#define GIVING_WAY_NS (10 * NS_PER_S)

struct own_thread {
    pthread_t handle;
    _Atomic uint32_t id; /* 0 if the place is empty */
    bool unfit;          /* it could not rise to the process's priority, and has ended */
    _Atomic uint32_t following;
    const char *name;
    void (*body)(void *);
    void *argument;
};

enum { FOLLOWED, TO_FOLLOW, FAILED_TO_FOLLOW };
static long prctl_to_follow[PRCTL_ARGUMENTS];

static struct own_thread threads[OWN_THREAD_PLACES];
static uintptr_t stacks[OWN_THREAD_PLACES];
static size_t tls_bytes;
static _Atomic uint64_t giving_way_until_ns;
static THREAD_LOCAL bool is_own;

static int add_tls(struct dl_phdr_info *module, size_t size, void *total)
{
    (void)size;
    for_each_segment (each, PT_TLS, module->dlpi_phdr, module->dlpi_phnum)
        *(size_t *)total += each->p_memsz + each->p_align;
    return 0;
}

void own_threads_init(void)
{
    /* Only the loader knows how much room it has been told to keep for libraries yet to come. */
    void (*ask_loader)(size_t * size, size_t * alignment) =
        dlsym(RTLD_DEFAULT, "_dl_get_tls_static_info");
    size_t alignment = 0;
    if (ask_loader) {
        ask_loader(&tls_bytes, &alignment);
    } else {
        dlerror();
        dl_iterate_phdr(add_tls, &tls_bytes);
    }
    tls_bytes += alignment;
}

size_t static_tls_bytes(void)
{
    return tls_bytes + DESCRIPTOR_AND_SPARE_TLS_BYTES;
}

/* Stacks lie one after another with inaccessible gaps between, and are kept for reuse. */
static uintptr_t make_stack(size_t size)
{
    struct region *region = &regions[REGION_STACKS];
    uintptr_t start = region->start + region->mapped + STACK_GAP_BYTES;
    if (start + size > region->start + region->capacity ||
        pages_map(start - STACK_GAP_BYTES, STACK_GAP_BYTES + size, PAGES_FOR_METADATA))
        return 0;
    if (sys(mprotect, start - STACK_GAP_BYTES, STACK_GAP_BYTES, PROT_NONE) < 0) {
        pages_unmap(start - STACK_GAP_BYTES, STACK_GAP_BYTES + size);
        return 0;
    }
    region->mapped += STACK_GAP_BYTES + size;
    return start;
}

void *own_stack_for_audits(void)
{
    static uintptr_t stack;
    if (!stack)
        stack = make_stack(STACK_BYTES);
    return stack ? (void *)(stack + STACK_BYTES) : NULL;
}

void *own_stack_for_helper(unsigned place)
{
    static uintptr_t helpers[OWN_HELPER_STACKS];
    if (!helpers[place])
        helpers[place] = make_stack(HELPER_STACK_BYTES);
    return helpers[place] ? (void *)(helpers[place] + HELPER_STACK_BYTES) : NULL;
}

void own_threads_give_way(void)
{
    store_relaxed(&giving_way_until_ns, now_ns() + GIVING_WAY_NS);
}

static bool is_there_room(void)
{
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    if (sandbox_allows(EXTRA_LIMITS))
        sys(prlimit64, 0, RLIMIT_NPROC, NULL, &limit);
    return limit.rlim_cur >= FEWEST_PLACES && now_ns() >= load_relaxed(&giving_way_until_ns);
}

static void *run(void *argument)
{
    struct own_thread *thread = argument;
    is_own = true;
    mte_override(true);
    sys(prctl, PR_SET_NAME, thread->name);
    thread->unfit = !scheduling_adopt();
    store_release(&thread->id, (uint32_t)sys_gettid());
    futex_wake(&thread->id, 1);
    if (!thread->unfit)
        thread->body(thread->argument);
    return NULL;
}

bool own_thread_start(unsigned place, const char *name, void (*body)(void *), void *argument)
{
    size_t size = align_up(STACK_BYTES + static_tls_bytes(), STACK_GAP_BYTES);
    if (!is_there_room() || (!stacks[place] && !(stacks[place] = make_stack(size))))
        return false;
    struct own_thread *thread = &threads[place];
    *thread = (struct own_thread){.name = name, .body = body, .argument = argument};

    /* setuid waits for every thread to take SIGNAL_SETXID, and a broker answers through SIGSYS. */
    uint64_t open = SIGNAL_BIT(SIGNAL_SETXID) | (sandbox_allows_extras() ? 0 : SIGNAL_BIT(SIGSYS));
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, (void *)stacks[place], size);
    uint64_t mask = sys_signal_mask(SIG_SETMASK, ~open);
    int error = NEXT(pthread_create)(&thread->handle, &attributes, run, thread);
    sys_signal_mask(SIG_SETMASK, mask & ~SIGNAL_BIT(SIGNAL_SETXID) & ~SIGNAL_BIT(SIGNAL_CANCEL));
    pthread_attr_destroy(&attributes);

    while (!error && !load_acquire(&thread->id))
        futex_wait(&thread->id, 0, FOREVER);
    if (thread->unfit)
        own_thread_join(place);
    return !error && !thread->unfit;
}

/* A tracer may delay that for ever. */
void await_thread_gone(pid_t id)
{
    enum { SPINS = 100, MOST_TRIES = 20000, NAP_NS = 20000 };
    for (int tries = 0; tries < MOST_TRIES && sys(tgkill, process_id(), id, 0) == 0; tries++)
        if (tries >= SPINS)
            sys_nap(NAP_NS);
}

void own_thread_join(unsigned place)
{
    struct own_thread *thread = &threads[place];
    if (!thread->id)
        return;
    int cancellation;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
    pthread_join(thread->handle, NULL);
    pthread_setcancelstate(cancellation, NULL);
    await_thread_gone((pid_t)thread->id);
    thread->id = 0;
}

/* A thread's descriptor lies in its stack. A second thread there would tie glibc's list of threads
 * into a loop. */
void own_threads_forget(bool glibc_has_too)
{
    for (size_t place = 0; place < OWN_THREAD_PLACES; place++) {
        if (threads[place].id && !glibc_has_too)
            stacks[place] = 0;
        threads[place].id = 0;
    }
}

bool own_threads_follow(const long arguments[PRCTL_ARGUMENTS])
{
    memcpy(prctl_to_follow, arguments, sizeof prctl_to_follow);
    uint64_t deadline_ns = now_ns() + NS_PER_S;
    for (struct own_thread *thread = threads; thread < threads + OWN_THREAD_PLACES; thread++) {
        if (!thread->id)
            continue;
        thread->following = TO_FOLLOW;
        bool sent = sys(tgkill, process_id(), thread->id, SIGNAL_SETXID) == 0;
        while (sent && thread->following == TO_FOLLOW && now_ns() < deadline_ns)
            futex_wait(&thread->following, TO_FOLLOW, NS_PER_MS);
        if (thread->following != FOLLOWED)
            return false;
    }
    return true;
}

bool own_thread_follows(void)
{
    const long *a = prctl_to_follow;
    for (struct own_thread *thread = threads; thread < threads + OWN_THREAD_PLACES; thread++) {
        if (thread->following != TO_FOLLOW || thread->id != (uint32_t)sys_gettid())
            continue;
        thread->following = sys(prctl, a[0], a[1], a[2], a[3], a[4]) ? FAILED_TO_FOLLOW : FOLLOWED;
        futex_wake(&thread->following, 1);
        return true;
    }
    return false;
}

unsigned own_threads_running(void)
{
    unsigned count = 0;
    for (size_t place = 0; place < OWN_THREAD_PLACES; place++)
        count += threads[place].id != 0;
    return count;
}

pid_t own_thread_id(unsigned place)
{
    return (pid_t)threads[place].id;
}

bool own_thread_has_id(pid_t id)
{
    for (size_t place = 0; place < OWN_THREAD_PLACES; place++)
        if (threads[place].id == (uint32_t)id)
            return true;
    return false;
}

bool own_thread_is_caller(void)
{
    return is_own;
}
