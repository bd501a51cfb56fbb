#include "world/interruption.h"

#include "base/sys.h"
#include "os/sandbox.h"
#include "world/cancellable.h"
#include "world/gate.h"

#include <linux/futex.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <termios.h>

enum manner {
    UNLISTED,
    BRIEF,        /* blocks only on the kernel's own locks */
    SLEEPS,       /* can simply be made again: any timeout is absolute, or is counted down */
    KEEPS_TIME,   /* the kernel keeps the deadline of `argument`, until a handler returns */
    COUNTS_MS,    /* `argument` is a relative timeout */
    COUNTS_TIME,  /* the same, as a timespec */
    AWAITS_PEER,  /* can be made again, but may have a timeout of the descriptor's */
    MOVES_BYTES,  /* that too, and may return part way; `argument` is the count, after the buffer */
    MOVES_FILE,   /* the same without a buffer */
    MOVES_PARTS,  /* the same, with an array of iovec */
    MOVES_MESSAGE /* or a msghdr */
};

static const struct known_call {
    short number;
    uint8_t manner, argument;
} known_calls[] = {
#define CALL(name, manner, argument) \
    {                                \
        SYS_##name, manner, argument \
    }
    CALL(mmap, BRIEF, 0),
    CALL(munmap, BRIEF, 0),
    CALL(mprotect, BRIEF, 0),
    CALL(mremap, BRIEF, 0),
    CALL(madvise, BRIEF, 0),
    CALL(brk, BRIEF, 0),
    CALL(exit, BRIEF, 0),
    CALL(ppoll, SLEEPS, 0),
    CALL(pselect6, SLEEPS, 0),
    CALL(rt_sigsuspend, SLEEPS, 0),
    CALL(wait4, SLEEPS, 0),
    CALL(waitid, SLEEPS, 0),
    CALL(semop, SLEEPS, 0),
    CALL(msgrcv, SLEEPS, 0),
    CALL(msgsnd, SLEEPS, 0),
    CALL(mq_timedsend, SLEEPS, 0),
    CALL(mq_timedreceive, SLEEPS, 0),
    CALL(futex, KEEPS_TIME, 3),
    CALL(nanosleep, KEEPS_TIME, 0),
    CALL(clock_nanosleep, KEEPS_TIME, 2),
    CALL(restart_syscall, KEEPS_TIME, 0),
    CALL(epoll_pwait, COUNTS_MS, 3),
    CALL(epoll_pwait2, COUNTS_TIME, 3),
    CALL(rt_sigtimedwait, COUNTS_TIME, 2),
    CALL(semtimedop, COUNTS_TIME, 3),
    CALL(io_getevents, COUNTS_TIME, 4),
    CALL(io_pgetevents, COUNTS_TIME, 4),
    CALL(read, AWAITS_PEER, 0),
    CALL(readv, AWAITS_PEER, 0),
    CALL(recvmsg, AWAITS_PEER, 0),
    CALL(recvmmsg, AWAITS_PEER, 0),
    CALL(sendmmsg, AWAITS_PEER, 0),
    CALL(splice, AWAITS_PEER, 0),
    CALL(accept, AWAITS_PEER, 0),
    CALL(accept4, AWAITS_PEER, 0),
    CALL(connect, AWAITS_PEER, 0),
    CALL(flock, AWAITS_PEER, 0),
    CALL(fcntl, AWAITS_PEER, 0),
    CALL(ioctl, AWAITS_PEER, 0),
    CALL(openat, AWAITS_PEER, 0),
    CALL(io_uring_enter, AWAITS_PEER, 0),
    CALL(write, MOVES_BYTES, 2),
    CALL(sendto, MOVES_BYTES, 2),
    CALL(recvfrom, MOVES_BYTES, 2),
    CALL(getrandom, MOVES_BYTES, 1),
    CALL(sendfile, MOVES_FILE, 3),
    CALL(writev, MOVES_PARTS, 0),
    CALL(pwritev2, MOVES_PARTS, 0),
    CALL(sendmsg, MOVES_MESSAGE, 0),
#ifdef SYS_poll /* the older forms, which not every processor has */
    CALL(poll, KEEPS_TIME, 2),
    CALL(select, SLEEPS, 0),
    CALL(pause, SLEEPS, 0),
    CALL(epoll_wait, COUNTS_MS, 3),
#endif
};

/* futex_wait is shorter than this. */
enum { OWN_WAIT_BYTES = 256 };

/* What is left to do of an interrupted call. */
struct remainder {
    struct thread *thread;
    struct system_call call;
    struct known_call known;
    void *cancellable;
    uint64_t mask, waited_ns;
    size_t moved;
    bool restarts; /* the kernel still has its deadline */
    struct timespec timeout;
};

/* Our signal has cut short the call that `finish` was making. */
static THREAD_LOCAL volatile bool interrupted_again;

static struct known_call look_up(long number)
{
    for (size_t i = 0; i < COUNT(known_calls); i++)
        if (known_calls[i].number == number)
            return known_calls[i];
    return (struct known_call){0};
}

static bool is_own_wait(const struct system_call *call)
{
    return call->ip - (uintptr_t)futex_wait < OWN_WAIT_BYTES;
}

/* Only for a socket or a terminal: any other file's server may be slow to answer. */
static bool reads_without_timeout(long fd)
{
    struct timeval timeout = {0};
    struct termios terminal = {0};
    if (!sandbox_allows(EXTRA_TIMEOUTS))
        return false;
    if (sys(getsockopt, fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, &(socklen_t){sizeof timeout}) == 0)
        return !timeout.tv_sec && !timeout.tv_usec;
    return sys(ioctl, fd, TCGETS, &terminal) == 0 &&
           ((terminal.c_lflag & ICANON) || (terminal.c_cc[VMIN] == 1 && !terminal.c_cc[VTIME]));
}

static bool is_untimed(const struct system_call *call, enum channel channel)
{
    if (call->number == SYS_futex)
        return !call->arguments[3];
    if (call->number == SYS_read && channel == CHANNEL_PEER)
        return reads_without_timeout(call->arguments[0]);
    return channel == CHANNEL_UNTIMED;
}

enum disturbance interruption_foresee(const struct system_call *call, enum channel channel)
{
    /* Whoever waits on a futex must expect to wake for no reason. */
    if (!call)
        return channel == CHANNEL_FUTEX || channel == CHANNEL_UNTIMED ? DISTURBS_WAIT
                                                                      : DISTURBS_CALL;
    struct known_call known = look_up(call->number);
    long timeout = call->arguments[known.argument];
    if (call->number < 0 || known.manner == BRIEF || is_own_wait(call))
        return DISTURBS_NOTHING;
    if (is_untimed(call, channel))
        return DISTURBS_WAIT;
    bool exact = known.manner == SLEEPS ||
                 (known.manner == KEEPS_TIME && (!timeout || sandbox_expects(EXTRA_RESTART))) ||
                 (known.manner == COUNTS_MS && (int)timeout < 0) ||
                 (known.manner == COUNTS_TIME && !timeout);
    return exact ? DISTURBS_SLEEP : DISTURBS_CALL;
}

/* Part by part, with the program's own call, which a seccomp filter is sure to allow. */
static long finish_parts(const struct remainder *rest, const struct iovec *parts, size_t count)
{
    struct system_call call = rest->call;
    struct iovec left;
    struct msghdr message = {.msg_iov = &left, .msg_iovlen = 1};
    call.arguments[1] = rest->known.manner == MOVES_MESSAGE ? (long)&message : (long)&left;
    if (rest->known.manner == MOVES_PARTS)
        call.arguments[2] = 1;
    size_t skip = rest->moved, total = rest->moved;
    for (const struct iovec *part = parts; part < parts + count; part++) {
        size_t skipped = min_size(skip, part->iov_len);
        left = (struct iovec){(char *)part->iov_base + skipped, part->iov_len - skipped};
        skip -= skipped;
        long moved = left.iov_len ? cancellable_make(rest->cancellable, &call) : 0;
        total += moved > 0 ? (size_t)moved : 0;
        if (moved != (long)left.iov_len)
            break;
    }
    return (long)total;
}

static long finish_transfer(struct remainder *rest)
{
    long *a = rest->call.arguments;
    if (rest->known.manner == MOVES_PARTS)
        return finish_parts(rest, (const struct iovec *)a[1], (size_t)a[2]);
    if (rest->known.manner == MOVES_MESSAGE) {
        const struct msghdr *message = (const struct msghdr *)a[1];
        return finish_parts(rest, message->msg_iov, message->msg_iovlen);
    }
    a[rest->known.argument] -= (long)rest->moved;
    if (rest->known.manner == MOVES_BYTES)
        a[rest->known.argument - 1] += (long)rest->moved;
    long more = cancellable_make(rest->cancellable, &rest->call);
    return (long)rest->moved + (more > 0 ? more : 0);
}

/* The call began before a stop first saw it, but how long before is not known. */
static void shorten_timeout(struct remainder *rest)
{
    const time_t longest_s = (time_t)1 << 33; /* centuries */
    long *timeout = &rest->call.arguments[rest->known.argument];
    if (rest->known.manner == COUNTS_MS && (int)*timeout > 0)
        *timeout = (long)excess((size_t)(int)*timeout, rest->waited_ns / NS_PER_MS);
    if (rest->known.manner != COUNTS_TIME || !*timeout)
        return;
    const struct timespec *whole = (const struct timespec *)*timeout;
    if (whole->tv_sec > longest_s)
        return;
    uint64_t whole_ns = (uint64_t)whole->tv_sec * NS_PER_S + (uint64_t)whole->tv_nsec;
    rest->timeout = timespec_from_ns(excess(whole_ns, rest->waited_ns));
    *timeout = (long)&rest->timeout;
}

/* Whether a handler with none of these flags will run as soon as `mask` is in force. */
static bool handler_is_next(uint64_t mask, unsigned long without_flags)
{
    /* Firefox's sandbox forbids asking. A signal then seems to have come just before the call. */
    uint64_t pending = 0;
    if (!sandbox_is_brokered())
        sys(rt_sigpending, &pending, sizeof pending);
    for (pending &= ~(mask | SIGNAL_BIT(SIGNAL_SETXID)); pending; pending &= pending - 1) {
        struct kernel_action action = {0};
        sys_signal_action((int)lowest_bit(pending) + 1, NULL, &action);
        if ((uintptr_t)action.handler > (uintptr_t)SIG_IGN && !(action.flags & without_flags))
            return true;
    }
    return false;
}

/* Whether the kernel set a deadline aside. Otherwise restart_syscall could find an old one. */
static bool has_kept_time(const struct system_call *call)
{
    if (call->number == SYS_clock_nanosleep)
        return !(call->arguments[1] & TIMER_ABSTIME);
    int operation = (int)call->arguments[1] & FUTEX_CMD_MASK;
    return call->number != SYS_futex ||
           ((operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET) && call->arguments[3]);
}

/* Whether a call that has moved so many bytes would have gone on, but for a signal. */
static bool promises_more(const struct remainder *rest, long moved)
{
    const long *a = rest->call.arguments;
    if (rest->known.manner < MOVES_BYTES ||
        (rest->call.number == SYS_pwritev2 && (a[3] != -1 || a[5])))
        return false;
    if (rest->known.manner >= MOVES_PARTS)
        return true;
    int type = 0;
    if (rest->call.number == SYS_recvfrom && (a[3] & MSG_WAITALL) && !(a[3] & MSG_PEEK))
        sys(getsockopt, a[0], SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type});
    return moved < a[rest->known.argument] &&
           (rest->call.number != SYS_recvfrom || type == SOCK_STREAM);
}

/* Fills in what the context does not keep, from what a stop saw. The thread may have made the call
 * again since, in which case only the number can be relied on. */
static bool recognise(struct remainder *rest, struct watch *watch)
{
    struct system_call *call = &rest->call;
    const struct system_call *seen = &watch->call;
    bool same_wait = atomic_exchange(&watch->in_call, false);
    if (seen->ip != call->ip || seen->sp != call->sp ||
        memcmp(seen->arguments + 1, call->arguments + 1, sizeof seen->arguments - sizeof(long)) !=
            0 ||
        (call->lost_first ? !same_wait : call->arguments[0] != seen->arguments[0]))
        return false;
    if (!same_wait && call->number >= 0 && call->number != seen->number)
        return false;
    *call = *seen;
    rest->waited_ns = same_wait ? excess(now_ns(), watch->since_ns) : 0;
    return true;
}

/* For when a filter may not allow restart_syscall. A sleep may have been told what was left. */
static bool keep_time_ourselves(struct remainder *rest)
{
    long number = rest->call.number, *timeout = &rest->call.arguments[rest->known.argument];
    bool sleeps = number == SYS_nanosleep || number == SYS_clock_nanosleep;
    if (sleeps && timeout[1])
        timeout[0] = timeout[1];
    else if (sleeps ||
             (number == SYS_futex && (rest->call.arguments[1] & FUTEX_CMD_MASK) == FUTEX_WAIT))
        rest->known.manner = COUNTS_TIME;
    else if (number != SYS_futex && number != SYS_restart_syscall)
        rest->known.manner = COUNTS_MS;
    return !rest->call.lost_first || (number == SYS_nanosleep && timeout[1]);
}

static long attempt(struct remainder rest)
{
    if (rest.restarts)
        return cancellable_make(rest.cancellable,
                                &(struct system_call){.number = SYS_restart_syscall});
    shorten_timeout(&rest);
    return rest.moved ? finish_transfer(&rest) : cancellable_make(rest.cancellable, &rest.call);
}

/* Another signal comes only if the gate is distrusted. Its return makes the kernel forget the
 * deadline. */
static bool goes_on(struct remainder *rest, long result)
{
    bool restarted = rest->restarts;
    rest->restarts = false;
    if (result == -EINTR)
        return !restarted || keep_time_ourselves(rest);
    if (result <= (long)rest->moved || !promises_more(rest, result))
        return false;
    rest->moved = (size_t)result;
    return true;
}

/* Runs behind the gate, which the thread has entered without ceasing to count as stopped.
 * Signals stay open until it is out again: a stop that distrusts the gate needs an answer there. */
static long finish(struct remainder *rest)
{
    gate_pass(rest->thread, THREAD_PARKED);
    arch_open_keys(); /* the kernel closed them for the handler, and puts them back after it */
    uint64_t began_ns = now_ns() - rest->waited_ns;
    sys_signal_mask(SIG_SETMASK, rest->mask);
    long result;
    do {
        interrupted_again = false;
        result = attempt(*rest);
        rest->waited_ns = now_ns() - began_ns;
    } while (interrupted_again && goes_on(rest, result));
    return result;
}

static struct next_definition finishing = {"finish", (void *)finish, NULL};
__attribute__((used)) static const struct gated_call call_finish = {&finishing, GATED_FINISHING};
INTERNAL long finish_behind_gate(struct remainder *rest);
ARCH_JUMP_WITH(ARCH_HIDDEN, finish_behind_gate, call_finish, gate_call);

/* For a call that has returned. */
static bool was_cut_short(struct remainder *rest, long result, bool recognised)
{
    if (result == -EINTR && rest->known.manner == KEEPS_TIME && has_kept_time(&rest->call)) {
        if (!sandbox_allows(EXTRA_RESTART))
            return keep_time_ourselves(rest);
        rest->restarts = true;
        return true;
    }
    if (rest->call.lost_first)
        return false;
    if (result == -EINTR) /* close has let go of the descriptor even so */
        return rest->known.manner != UNLISTED || (recognised && rest->call.number != SYS_close);
    rest->moved = result > 0 && recognised && promises_more(rest, result) ? (size_t)result : 0;
    return rest->moved;
}

/* For a call that the kernel will make again, which need not be finished here. The program's own
 * handlers would run on whichever stack ours is on. */
static bool is_worth_finishing(const struct thread *thread, const ucontext_t *context)
{
    bool on_alternate =
        (uintptr_t)context - (uintptr_t)context->uc_stack.ss_sp < context->uc_stack.ss_size;
    bool gated = (load_relaxed(&thread->state) & THREAD_WAITING) && gate_is_trusted();
    return !on_alternate && !gated;
}

/* Whether a handler without SA_RESTART would make a call that restarts fail with EINTR. */
static bool is_interruptible(const struct system_call *call)
{
    int operation = (int)call->arguments[1] & FUTEX_CMD_MASK;
    return call->number != SYS_futex || operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET;
}

bool interruption_mend(struct thread *thread, ucontext_t *context)
{
    struct remainder rest = {.thread = thread};
    memcpy(&rest.mask, &context->uc_sigmask, sizeof rest.mask);
    enum call_stage stage = arch_context_call(context, &rest.call);
    rest.cancellable = stage == CALL_NONE ? NULL : cancellable_recognise(context, &rest.call);
    bool recognised = recognise(&rest, &thread->watch), unfinished = false, waiting = false;
    rest.known = look_up(rest.call.number);

    if ((load_relaxed(&thread->state) & THREAD_WAITING) && thread->waits_in == &call_finish) {
        interrupted_again = !handler_is_next(rest.mask, 0);
        waiting = true;
    } else if (stage == CALL_RETURNED && !is_own_wait(&rest.call)) {
        long result = (long)arch_context_result(context);
        unfinished = was_cut_short(&rest, result, recognised) && !handler_is_next(rest.mask, 0);
        waiting = unfinished || result == -EINTR;
    } else if (stage == CALL_RESTARTING && rest.known.manner > BRIEF && !is_own_wait(&rest.call)) {
        waiting = true;
        if (is_interruptible(&rest.call) && handler_is_next(rest.mask, SA_RESTART))
            arch_context_end_call(context, &rest.call, -EINTR);
        else
            unfinished = is_worth_finishing(thread, context);
    }
    if (unfinished && gate_admit(thread)) {
        gate_pass(thread, THREAD_WAITING);
        thread->watch.keeps_time = rest.known.manner > BRIEF && rest.known.manner < AWAITS_PEER;
        bool restarts = rest.restarts; /* which an emulator may lack */
        long result = finish_behind_gate(&rest);
        sys_signal_mask(SIG_BLOCK, ALL_BUT_SIGSYS);
        if (result != -ENOSYS || !restarts)
            arch_context_end_call(context, &rest.call, result);
    } else {
        gate_pass(thread, THREAD_PARKED);
    }
    return waiting;
}
