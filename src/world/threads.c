#include "world/threads.h"

#include "base/sys.h"
#include "os/arena.h"
#include "os/own_thread.h"
#include "os/sandbox.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { BUCKETS = 128 };

/* Fields of /proc/PID/stat, counted from the one after the name, and flags of the kernel. */
enum { FIELD_STATE = 0, FIELD_FLAGS = 6, FIELD_THREADS = 17 };
enum { KERNEL_IO_WORKER = 0x10, KERNEL_USER_WORKER = 0x4000 };

struct lock registry_lock = LOCK_OF_RANK(LOCK_REGISTRY);
struct thread *all_threads;

static struct thread *_Atomic buckets[BUCKETS];
static struct thread first_record; /* so that a process that never allocates maps nothing */
static THREAD_LOCAL size_t my_stack_bytes;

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

static struct thread *new_record(pid_t id)
{
    struct thread *thread = find_in_bucket(id, 0);
    if (!thread) {
        thread = all_threads ? arena_allocate(&audit_arena, sizeof *thread) : &first_record;
        if (!thread)
            return NULL;
        *thread = (struct thread){.next_in_bucket = buckets[id % BUCKETS], .next = all_threads};
        store_release(&buckets[id % BUCKETS], all_threads = thread);
    }
    thread->requested = thread->inert = false;
    thread->handle = 0;
    thread->stack_bytes = 0;
    store_release(&thread->id, id);
    return thread;
}

static void record_caller(void)
{
    pid_t id = sys_gettid();
    struct thread *thread = thread_find(id);
    if (thread || (thread = new_record(id))) {
        thread->inert = false;
        thread->handle = pthread_self();
        thread->stack_bytes = my_stack_bytes;
    }
}

void threads_add_caller(size_t stack_bytes)
{
    my_stack_bytes = max_size(my_stack_bytes, stack_bytes);
    lock_acquire(&registry_lock);
    record_caller();
    lock_release(&registry_lock);
}

void threads_forget_others(void)
{
    for (struct thread *thread = all_threads; thread; thread = thread->next)
        store_relaxed(&thread->id, 0);
    /* A signal handler that forked may have interrupted the holder of either lock. */
    if (!lock_held(LOCK_ARENA))
        record_caller();
}

void threads_forget_own(void)
{
    for (unsigned place = 0; place < OWN_THREAD_PLACES; place++) {
        struct thread *stale = own_thread_id(place) ? thread_find(own_thread_id(place)) : NULL;
        if (stale)
            store_relaxed(&stale->id, 0);
    }
}

size_t threads_count_in_proc(void)
{
    enum { LINKS_OF_EMPTY_DIRECTORY = 2 };
    struct stat status = {0};
    if (sandbox_is_brokered() || sys(newfstatat, AT_FDCWD, "/proc/self/task", &status, 0) < 0)
        return 0;
    return excess(status.st_nlink, LINKS_OF_EMPTY_DIRECTORY);
}

/* A field of a stat file, or "" if there is none. The name before the fields may hold anything. */
static const char *stat_field(const char *text, int field)
{
    const char *at = strrchr(text, ')');
    for (int passed = 0; at && passed <= field; passed++)
        at = strchr(at + 1, ' ');
    return at ? at + 1 : "";
}

static bool is_inert(pid_t id)
{
    char path[64], text[512];
    snprintf(path, sizeof path, "/proc/self/task/%d/stat", id);
    sys_read_file(path, text, sizeof text);
    unsigned long flags = strtoul(stat_field(text, FIELD_FLAGS), NULL, 10);
    return *stat_field(text, FIELD_STATE) == 'Z' ||
           (flags & (KERNEL_IO_WORKER | KERNEL_USER_WORKER));
}

/* qemu-user makes up this file, with no threads, and lists its own threads among the program's. */
static bool is_emulated(void)
{
    char text[512];
    sys_read_file("/proc/self/stat", text, sizeof text);
    return *stat_field(text, FIELD_THREADS) == '0';
}

enum discovery threads_discover(void)
{
    if (is_emulated())
        return DISCOVERY_MEANINGLESS;
    int fd = sys_open("/proc/self/task", O_RDONLY | O_DIRECTORY);
    if (fd < 0)
        return DISCOVERY_FAILED;

    _Alignas(struct dirent64) char entries[8 * KIB];
    pid_t caller = sys_gettid();
    bool saw_caller = false, recorded_all = true;
    long got;
    while ((got = sys(getdents64, fd, entries, sizeof entries)) > 0)
        for (long at = 0; at < got; at += ((struct dirent64 *)(entries + at))->d_reclen) {
            pid_t id = (pid_t)strtol(entries + at + offsetof(struct dirent64, d_name), NULL, 10);
            saw_caller |= id == caller;
            if (id <= 0 || id == caller || own_thread_has_id(id) || thread_find(id))
                continue;
            struct thread *thread = new_record(id);
            recorded_all &= thread != NULL;
            if (thread)
                thread->inert = is_inert(id);
        }
    sys(close, fd);

    /* A /proc from another PID namespace numbers the threads differently. */
    return got == 0 && saw_caller && recorded_all ? DISCOVERY_DONE : DISCOVERY_FAILED;
}
