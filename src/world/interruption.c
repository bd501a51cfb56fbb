#include "world/interruption.h"

#include "base/sys.h"
#include "os/next.h"
#include "os/sandbox.h"

#include <linux/futex.h>
#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

/* glibc's waiting functions are shorter than this, and make the system call themselves. */
enum { FUNCTION_BYTES = 384, TRANSFER_FUNCTION_BYTES = 128 };

/* Set in `frame` once a signal of the program's has ended the call. A later stop may find the same
 * context, with that signal no longer pending, and must not have the call resumed. */
enum { ENDED_BY_PROGRAM = 1 };

THREAD_LOCAL volatile struct interruption interruption;

static bool is_wrapped(const ucontext_t *context)
{
    return interruption.frame - arch_context_sp(context) <= CALL_DEPTH_BYTES;
}

static void end_restarting_call(ucontext_t *context, long result)
{
    arch_context_end_syscall(context, result);
    if (is_wrapped(context))
        interruption.frame |= ENDED_BY_PROGRAM;
}

/* Whether the program has a handler with none of these flags for one of these signals. */
static bool has_handler(uint64_t signals, unsigned long without_flags)
{
    for (signals &= ~SIGNAL_BIT(SIGNAL_SETXID); signals; signals &= signals - 1) {
        struct kernel_action action = {0};
        sys_signal_action((int)lowest_bit(signals) + 1, NULL, &action);
        if ((uintptr_t)action.handler > (uintptr_t)SIG_IGN && !(action.flags & without_flags))
            return true;
    }
    return false;
}

/* Whether such a handler will run as soon as ours returns. */
static bool handler_is_next(uint64_t mask, unsigned long without_flags)
{
    /* Firefox's sandbox forbids asking. A signal then seems to have come just before the call. */
    if (sandbox_is_brokered())
        return false;
    uint64_t pending = 0;
    sys(rt_sigpending, &pending, sizeof pending);
    return has_handler(pending & ~mask, without_flags);
}

/* Waits inside our handler, with the mask of the code that it interrupted. Returns as
 * ppoll does. */
static long await_descriptor(struct pollfd *awaited, uint64_t timeout_ns, uint64_t mask)
{
    uint64_t deadline_ns = now_ns() + timeout_ns;
    uintptr_t outer_frame = interruption.frame;
    interruption.frame = (uintptr_t)__builtin_frame_address(0);
    long ready;
    do {
        sys_signal_mask(SIG_BLOCK, SIGNAL_BIT(SIGNAL_SETXID)); /* see wait_holds_signals */
        interruption.stack = 0;
        struct timespec left = timespec_from_ns(excess(deadline_ns, now_ns()));
        ready = sys(ppoll, awaited, 1, &left, &mask, sizeof mask);
    } while (ready == -EINTR && interruption.stack);
    interruption.stack = 0;
    interruption.frame = outer_frame;
    return ready;
}

/* Since 2.41, glibc makes every cancellable call in one place. The function that asked for it is
 * then a few words up the stack, beside the number that it passed. */
static bool is_inside(const ucontext_t *context, uintptr_t function, long number)
{
    enum { LIBC_BYTES = 2 * MIB, NEAR_WORDS = 12 };
    uintptr_t offset = arch_context_ip(context) - function;
    if (offset < TRANSFER_FUNCTION_BYTES)
        return true;
    if (offset + LIBC_BYTES >=
        2 * (size_t)LIBC_BYTES) /* other code may be at the end of its stack */
        return false;
    const uintptr_t *words = (const uintptr_t *)arch_context_sp(context);
    for (size_t i = 0; i < NEAR_WORDS; i++) {
        if (words[i] - function < TRANSFER_FUNCTION_BYTES && words[i + 1] == (uintptr_t)number)
            return true;
    }
    return false;
}

/* stdio reaches read and write without our wrappers. They fail with EINTR only on a socket with a
 * timeout, so wait for that here, and then either repeat the call or time it out. */
static void resume_for_stdio(ucontext_t *context, uint64_t mask)
{
    int fd = (int)arch_context_argument(context, false);
    if (fd < 0)
        return;
    bool reading = is_inside(context, (uintptr_t)NEXT(read), SYS_read);
    if (reading == is_inside(context, (uintptr_t)NEXT(write), SYS_write))
        return;
    uint64_t timeout_ns = sys_socket_timeout_ns(fd, reading);
    if (!timeout_ns)
        return;
    long ready =
        await_descriptor(&(struct pollfd){fd, reading ? POLLIN : POLLOUT, 0}, timeout_ns, mask);
    if (ready > 0)
        arch_context_repeat_syscall(context, reading ? SYS_read : SYS_write);
    else if (ready == 0)
        arch_context_result(context) = -EAGAIN;
}

/* How long a read of this terminal waits for its first byte, or 0 if it has no such limit. */
static uint64_t terminal_timeout_ns(int fd)
{
    /* The kernel's structure begins as glibc's does. The master side of a pseudo-terminal, which
     * alone has a number, reports the settings of the other. */
    struct termios settings = {0};
    bool timed = sandbox_allows_extras() && sys(ioctl, fd, TCGETS, &settings) == 0 &&
                 !(settings.c_lflag & ICANON) && !settings.c_cc[VMIN] &&
                 sys(ioctl, fd, TIOCGPTN, &(unsigned){0}) < 0;
    return timed ? settings.c_cc[VTIME] * (NS_PER_S / 10) : 0;
}

static void resume_for_terminal(ucontext_t *context, uint64_t mask)
{
    struct pollfd terminal = {(int)arch_context_argument(context, false), POLLIN, 0};
    uint64_t timeout_ns = terminal_timeout_ns(terminal.fd);
    if (!timeout_ns)
        return;
    /* ppoll does not say which handler ran, so any that could have ended the read does. */
    long ready = await_descriptor(&terminal, timeout_ns, mask);
    if (ready == 0 || (ready == -EINTR && has_handler(~mask, SA_RESTART)))
        end_restarting_call(context, ready);
}

/* Whether a handler without SA_RESTART would make this call fail with EINTR. */
static bool is_interruptible(const ucontext_t *context, long number)
{
    static const short calls[] = {
        SYS_read,     SYS_readv,   SYS_write,   SYS_writev,       SYS_recvfrom,       SYS_recvmsg,
        SYS_recvmmsg, SYS_sendto,  SYS_sendmsg, SYS_sendmmsg,     SYS_sendfile,       SYS_splice,
        SYS_accept,   SYS_accept4, SYS_connect, SYS_wait4,        SYS_waitid,         SYS_flock,
        SYS_fcntl,    SYS_ioctl,   SYS_openat,  SYS_mq_timedsend, SYS_mq_timedreceive};
    for (size_t i = 0; i < COUNT(calls); i++) {
        if (calls[i] == number)
            return true;
    }
    int operation = (int)arch_context_argument(context, true) & FUTEX_CMD_MASK;
    return number == SYS_futex && (operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET);
}

/* The kernel restarts most calls for us. That would overlook a signal which came during the stop,
 * and would set a terminal's timer going afresh, so that frequent stops kept it from
 * running out. */
static void review_restart(ucontext_t *context, long number, uint64_t mask)
{
    if (!is_interruptible(context, number))
        return;
    if (handler_is_next(mask, SA_RESTART))
        end_restarting_call(context, -EINTR);
    else if (number == SYS_read || number == SYS_readv)
        resume_for_terminal(context, mask);
}

bool interruption_may_hold(void)
{
    /* A seccomp filter may allow only the form of the call that the program used. */
    return sandbox_is_brokered() || sandbox_allows_extras();
}

void interruption_note(ucontext_t *context)
{
    uint64_t mask;
    memcpy(&mask, &context->uc_sigmask, sizeof mask);
    if (!arch_context_after_syscall(context)) {
        review_restart(context, arch_context_restarting_call(context), mask);
        return;
    }
    if (!is_wrapped(context)) {
        if (arch_context_result(context) == -EINTR)
            resume_for_stdio(context, mask);
        return;
    }
    if (interruption.frame & ENDED_BY_PROGRAM)
        return;

    /* A longjmp can leave `frame` behind, so the function must match too. */
    bool can_hold = arch_context_ip(context) - interruption.function < FUNCTION_BYTES &&
                    arch_context_result(context) == -EINTR && !interruption.signals_held;
    if (can_hold && interruption_may_hold()) {
        interruption.mask = mask;
        interruption.signals_held = true;
        mask |= HELD_SIGNALS;
    }

    /* A cancellation that came during the stop unwinds with this mask, so it must let us in. */
    mask &= ~SIGNAL_BIT(SIGNAL_SETXID);
    memcpy(&context->uc_sigmask, &mask, sizeof mask);
    bool ours = interruption.signals_held || !handler_is_next(mask, 0);
    interruption.stack = ours ? arch_context_sp(context) : 0;
    if (!ours && arch_context_result(context) == -EINTR)
        interruption.frame |= ENDED_BY_PROGRAM;
}
