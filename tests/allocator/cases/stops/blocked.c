/* A thread that is blocked cannot tell that another frees memory, whatever it is blocked in. Nor
 * can it when it has to be signalled after all, and it does not keep memory from coming back. */
#include "lists.h"
#include "stops.h"
#include "wait_kinds.h"
#include <dlfcn.h>
#include <linux/fuse.h>
#include <linux/io_uring.h>
#include <sys/mount.h>
#include <sys/stat.h>

enum { SHORT_MS = 400, LONG_MS = 1000 * 1000, BULK = 1 << 20 };

static long as_libc(long result)
{
    return result < 0 ? failing_with((int)-result) : result;
}

static long await_ring(long ms, bool through_libc)
{
    struct io_uring_params layout = {0};
    long ring = syscall(SYS_io_uring_setup, 1, &layout);
    if (ring < 0 || !(layout.features & IORING_FEAT_EXT_ARG))
        skip("io_uring with extended arguments is not available");
    struct io_uring_getevents_arg extended = {.ts = (uintptr_t)SPAN(ms)};
    const long flags = IORING_ENTER_GETEVENTS | IORING_ENTER_EXT_ARG;
    long result =
        through_libc
            ? syscall(SYS_io_uring_enter, ring, 0, 1, flags, &extended, sizeof extended)
            : as_libc(INLINE(io_uring_enter, ring, 0, 1, flags, &extended, sizeof extended));
    return errno == ETIME ? 0 : result;
}

static long sleep_by_variable(long ms)
{
    volatile long number = SYS_nanosleep;
    return as_libc(inline_syscall(number, (long)SPAN(ms), 0, 0, 0, 0, 0));
}

static int lock_taken_mutex(long ms)
{
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&mutex);
    return failing_with(pthread_mutex_timedlock(&mutex, from_now(CLOCK_REALTIME, ms)));
}

#define INLINE_WAITS(X)                                                                      \
    X(inline_nanosleep, as_libc(INLINE(nanosleep, SPAN(ms))))                                \
    X(inline_by_variable, sleep_by_variable(ms))                                             \
    X(inline_until, as_libc(INLINE(clock_nanosleep, CLOCK_MONOTONIC, TIMER_ABSTIME,          \
                                   from_now(CLOCK_MONOTONIC, ms))))                          \
    X(inline_futex, as_libc(INLINE(futex, &(int){0}, FUTEX_WAIT_PRIVATE, 0, SPAN(ms))))      \
    X(inline_ppoll, as_libc(INLINE(ppoll, NULL, 0, SPAN(ms))))                               \
    X(inline_epoll, as_libc(INLINE(epoll_pwait, epoll_create1(0), EVENT, 1, ms)))            \
    X(inline_sigtimedwait, as_libc(INLINE(rt_sigtimedwait, &no_signals, NULL, SPAN(ms), 8))) \
    X(inline_socket_read, as_libc(INLINE(read, stuck_socket(ms), &byte, 1)))                 \
    X(mutex, lock_taken_mutex(ms))

#define RING_WAITS(X) X(ring, await_ring(ms, true)) X(inline_ring, await_ring(ms, false))

INLINE_WAITS(DEFINE_WAIT)
RING_WAITS(DEFINE_WAIT)

static int wait_on_condition(long ms)
{
    pthread_cond_t never = PTHREAD_COND_INITIALIZER;
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&mutex);
    pthread_cond_timedwait(&never, &mutex, from_now(CLOCK_REALTIME, ms));
    return 0;
}

static struct waiter inlined[] = {INLINE_WAITS(WAITER){0}}, rings[] = {RING_WAITS(WAITER){0}},
                     gated[] = {LIBRARY_WAITS(WAITER){.name = "condition",
                                                      .wait = wait_on_condition},
                                {0}},
                     sockets[] = {SOCKET_WAITS(WAITER){0}};

static void begin(struct waiter *list, long ms)
{
    EACH (waiter, list) {
        waiter->ms = ms;
        waiter->thread = start(wait_once, waiter);
        await(waiter->ended || (waiter->id && is_asleep(waiter->id)), nap(1));
    }
}

static long count_wakeups(pid_t id)
{
    static const char field[] = "\nvoluntary_ctxt_switches:";
    char path[64], text[4096];
    snprintf(path, sizeof path, "/proc/self/task/%d/status", id);
    const char *found = strstr(read_text(path, text, sizeof text), field);
    return found ? atol(found + strlen(field)) : -1;
}

static void expect_left_alone(struct waiter *list)
{
    begin(list, LONG_MS);
    nap(20);
    EACH (waiter, list)
        waiter->wakeups = count_wakeups(waiter->id);
    churn_bounded();
    EACH (waiter, list)
        check(count_wakeups(waiter->id) == waiter->wakeups, "%s was woken", waiter->name);
}

CASE(gated_waits_are_left_alone)
{
    expect_left_alone(gated);
    expect_left_alone(sockets);
    _exit(0); /* exit may wait for a stream that is being read */
}

CASE(inline_waits_are_left_alone)
{
    expect_left_alone(inlined);
}

CASE(inline_waits_are_left_alone_under_a_filter)
{
    install_lenient_filter();
    expect_left_alone(inlined);
}

CASE(rings_are_left_alone)
{
    expect_left_alone(rings);
}

/* Each audit that is asked for wants every thread's registers. */
static void expect_timeouts_when_signalled(struct waiter *list)
{
    begin(list, SHORT_MS);
    EACH (waiter, list) {
        await(waiter->ended, (markus_audit(), nap(5)));
        check(!waiter->error, "%s failed with %s", waiter->name, strerrorname_np(waiter->error));
        check(waiter->took > (SHORT_MS - 10) / 1e3, "%s ended early", waiter->name);
    }
}

CASE(inline_waits_outlast_a_signal)
{
    expect_timeouts_when_signalled(inlined);
    check(stats().signals, "no thread was signalled");
}

CASE(inline_waits_outlast_a_signal_under_a_filter)
{
    install_lenient_filter();
    expect_timeouts_when_signalled(inlined);
}

CASE(rings_outlast_a_signal)
{
    expect_timeouts_when_signalled(rings);
}

static void ignore(int number)
{
    (void)number;
}

/* With such a handler the gate counts for nothing. */
CASE(waits_outlast_a_signal_beside_a_hidden_handler)
{
    handle_inline(SIGUSR1, ignore, 0);
    expect_timeouts_when_signalled(gated);
    expect_timeouts_when_signalled(sockets);
    churn_bounded();
}

static void *sleep_again_and_again(void *unused)
{
    for (;;)
        check(usleep(600000) == 0, "a sleep was cut short");
    return unused;
}

/* One of them has always just gone to sleep, in a call that our handler is finishing. */
CASE(memory_is_bounded_beside_a_hidden_handler)
{
    handle_inline(SIGUSR1, ignore, 0);
    for (int i = 0; i < 3; i++, nap(200))
        start(sleep_again_and_again, NULL);
    for (double until = seconds(CLOCK_MONOTONIC) + 1.5; seconds(CLOCK_MONOTONIC) < until;) {
        churn(8 * MIB);
        must(markus_audit() == 0);
        check(stats().bytes_held < MIB, "an audit that was asked for left the blocks waiting");
    }
}

CASE(one_signal_serves_for_a_whole_wait)
{
    begin(inlined, LONG_MS);
    nap(20);
    must(markus_audit() == 0);
    EACH (waiter, inlined)
        await(is_asleep(waiter->id), nap(1));
    uint64_t signals = stats().signals;
    must(markus_audit() == 0);
    check(signals && stats().signals == signals, "%lu signals came after the first %lu",
          stats().signals - signals, signals);

    must(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = ignore}, NULL) == 0);
    EACH (waiter, inlined) {
        if (waiter->wait == wait_in_mutex)
            continue;
        pthread_kill(waiter->thread, SIGUSR1);
        await(waiter->ended, nap(1));
        check(waiter->error == EINTR, "the program's signal did not end %s", waiter->name);
    }
}

static atomic_int worker_id;
static int ends[2];
static char bulk[BULK];

static void *read_through_stdio(void *unused)
{
    worker_id = gettid();
    fgetc(fdopen(ends[0], "r"));
    return unused;
}

CASE(cancellation_ends_a_wait_after_a_signal)
{
    must(pipe(ends) == 0);
    pthread_t reader = start(read_through_stdio, NULL);
    await_sleep(&worker_id);
    must(markus_audit() == 0);
    await_sleep(&worker_id);
    must(pthread_cancel(reader) == 0 && join(reader) == PTHREAD_CANCELED);
    churn_bounded();
}

static void *write_through_stdio(void *unused)
{
    worker_id = gettid();
    fwrite(bulk, 1, BULK, fdopen(ends[1], "w"));
    return unused;
}

CASE(cancellation_ends_a_transfer_after_a_signal)
{
    must(pipe(ends) == 0);
    pthread_t writer = start(write_through_stdio, NULL);
    await_sleep(&worker_id);
    must(markus_audit() == 0);
    await_sleep(&worker_id);
    must(pthread_cancel(writer) == 0);
    must(pthread_timedjoin_np(writer, NULL, from_now(CLOCK_REALTIME, PATIENCE_S * 1000L)) == 0);
}

static void *write_in_each_way(void *unused)
{
    struct iovec parts[] = {{bulk, BULK / 3}, {bulk + BULK / 3, BULK - BULK / 3}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = COUNT(parts)};
    worker_id = gettid();
    must(pwritev2(ends[1], parts, COUNT(parts), -1, 0) == BULK);
    must(INLINE(write, ends[1], bulk, BULK) == BULK);
    must(INLINE(writev, ends[1], parts, COUNT(parts)) == BULK);
    must(INLINE(sendmsg, ends[1], &message) == BULK);
    close(ends[1]);
    return unused;
}

CASE(transfers_are_whole)
{
    for (size_t i = 0; i < BULK; i++)
        bulk[i] = (char)(i % 251);
    must(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    pthread_t writer = start(write_in_each_way, NULL);
    char piece[BULK / 16];
    for (size_t done = 0; done < 4 * (size_t)BULK; done += sizeof piece) {
        await(worker_id && (is_asleep(worker_id) || tgkill(getpid(), worker_id, 0)), nap(1));
        must(markus_audit() == 0);
        must(recv(ends[0], piece, sizeof piece, MSG_WAITALL) == sizeof piece);
        check(!memcmp(piece, bulk + done % BULK, sizeof piece), "the bytes at %zu are wrong", done);
    }
    join(writer);
}

static void *free_old_blocks(void *list)
{
    nap(20);
    churn_through_audits(2);
    free_list(list);
    await(stats().bytes_quarantined < 48 * MIB, churn(8 * MIB));
    return NULL;
}

CASE(blocks_older_than_a_join_come_back)
{
    join(start(free_old_blocks, build_list(120, 96 * MIB)));
}

static void *wake_now_and_then(void *period_ms)
{
    int events = epoll_create1(0);
    for (;;) {
        long result = INLINE(epoll_pwait, events, EVENT, 1, period_ms);
        check(result == 0 || result == -EINTR, "epoll_pwait returned %ld", result);
    }
}

/* Each time, every block that exists becomes one that it might point to. */
CASE(memory_is_bounded_beside_threads_that_keep_waking)
{
    start(wake_now_and_then, (void *)1);
    start(wake_now_and_then, (void *)15);
    churn_bounded();
    churn_bounded();
}

static atomic_bool done;

static void *nap_by_variable(void *unused)
{
    while (!done)
        check(sleep_by_variable(1) == 0, "a short sleep failed: %m");
    return unused;
}

CASE_WITH(short_inline_sleeps_are_whole, "ratio=1000,floor=256K")
{
    pthread_t nappers[] = {start(nap_by_variable, NULL), start(nap_by_variable, NULL)};
    churn_through_audits(300);
    done = true;
    join(nappers[0]), join(nappers[1]);
    check(stats().bytes_released > stats().bytes_freed / 2, "audits released little");
}

static void *nap_inside_glibc(void *cancellable)
{
    int (*own_usleep)(useconds_t) = dlsym(dlopen("libc.so.6", RTLD_NOW), "usleep");
    pthread_setcancelstate(cancellable ? PTHREAD_CANCEL_ENABLE : PTHREAD_CANCEL_DISABLE, NULL);
    while (!done)
        check(own_usleep(2000) == 0, "a short sleep failed: %m");
    return NULL;
}

/* The call's number has to be told from the code around it. */
CASE_WITH(sleeps_that_proc_hides_are_whole, "ratio=1000,floor=256K")
{
#ifndef __x86_64__
    skip("the signal takes the first argument with it");
#endif
    hide_calls();
    pthread_t nappers[] = {start(nap_inside_glibc, NULL), start(nap_inside_glibc, "cancellable")};
    churn_through_audits(300);
    done = true;
    join(nappers[0]), join(nappers[1]);
    check(stats().signals > 10, "too few signals were sent");
}

static void answer(int device, uint64_t request, int error, const void *body, size_t size)
{
    struct fuse_out_header header = {sizeof header + size, -error, request};
    must(writev(device, (struct iovec[]){{&header, sizeof header}, {(void *)body, size}}, 2) > 0 ||
         errno == ENOENT);
}

/* Keeps back the root's attributes until `go` is closed, and honours interrupts. */
static void serve_slowly(int device, int go)
{
    static union {
        struct fuse_in_header header;
        char bytes[128 * KIB];
    } in;
    const struct fuse_init_out hello = {.major = 7, .minor = 23, .max_write = 4096};
    const struct fuse_attr_out root = {.attr = {.ino = 1, .mode = S_IFDIR | 0755, .nlink = 2}};
    struct pollfd watched[] = {{device, POLLIN, 0}, {go, POLLIN, 0}};
    for (uint64_t kept = 0; poll(watched, COUNT(watched), -1) > 0;) {
        if (watched[1].revents)
            watched[1].fd = -1;
        if (watched[0].revents && read(device, &in, sizeof in) <= 0)
            return;
        uint32_t asked = watched[0].revents ? in.header.opcode : 0;
        if (asked == FUSE_INIT)
            answer(device, in.header.unique, 0, &hello, sizeof hello);
        else if (asked == FUSE_GETATTR)
            kept = in.header.unique;
        else if (asked && asked != FUSE_INTERRUPT)
            answer(device, in.header.unique, ENOSYS, "", 0);
        if (kept && (asked == FUSE_INTERRUPT || watched[1].fd < 0)) {
            bool interrupted = asked == FUSE_INTERRUPT;
            answer(device, kept, interrupted ? EINTR : 0, &root, interrupted ? 0 : sizeof root);
            kept = 0;
        }
    }
}

static void *look_at(void *folder)
{
    worker_id = gettid();
    check(stat(folder, &(struct stat){0}) == 0, "stat failed: %m");
    return NULL;
}

CASE(stat_on_a_slow_file_system)
{
    char folder[] = "fuse-XXXXXX", options[80];
    int device = open("/dev/fuse", O_RDWR);
    need(device >= 0 && unshare(CLONE_NEWNS) == 0);
    need(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0);
    snprintf(options, sizeof options, "fd=%d,rootmode=40000,user_id=%d,group_id=%d", device,
             getuid(), getgid());
    must(mkdtemp(folder) && pipe(ends) == 0);
    need(mount("slow", folder, "fuse", MS_NOSUID | MS_NODEV, options) == 0);
    pid_t server = fork();
    if (server == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        close(ends[1]);
        serve_slowly(device, ends[0]);
        _exit(0);
    }
    close(device);
    pthread_t looker = start(look_at, folder);
    await(worker_id, nap(1));
    nap(50);
    churn_bounded();
    must(markus_audit() == 0);
    close(ends[1]);
    join(looker);
    must(umount2(folder, MNT_DETACH) == 0 && rmdir(folder) == 0);
    reap(server, "the file server");
}

CASE(bad_addresses_are_for_the_kernel_to_refuse)
{
    must(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0 && write(ends[1], "x", 1) == 1);
    void *unreadable = mmap(NULL, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    begin(inlined, LONG_MS);
#define REFUSED(call) must((errno = 0, call) == -1 && errno == EFAULT)
    REFUSED(recvmsg(ends[0], unreadable, MSG_WAITALL));
    REFUSED(recvmsg(ends[0], opaque(NULL), MSG_WAITALL));
    REFUSED(nanosleep(unreadable, NULL));
    REFUSED(sigaltstack(unreadable, NULL));
    REFUSED(syscall(SYS_rt_sigaction, SIGUSR1, unreadable, NULL, sizeof(long)));
}

/* For a build whose glibc seems to lack the function. */
CASE(epoll_pwait2_works_or_is_not_implemented)
{
    int result = epoll_pwait2(epoll_create1(0), EVENT, 1, SPAN(1), NULL);
    must(result == 0 || errno == ENOSYS);
    puts(result ? "missing" : "present");
}
