/* Everything that differs between processors, except the scan kernels. */
#ifndef MARKUS_BASE_ARCH_H
#define MARKUS_BASE_ARCH_H

#include "base/base.h"

#include <signal.h>
#include <ucontext.h>

/* Each of these defines:
 *   arch_syscall(number, six arguments)  the result, or -errno; never a cancellation point
 *   arch_relax()                         a pause in a spin loop
 *   arch_bytes_equal(bytes, value)       one bit for each of 64 aligned bytes that equals `value`
 *   arch_context_sp, _ip, _result        registers of the code that a signal interrupted
 *   ARCH_FORWARD_AFTER(name, choose)     an exported function that calls `choose` with its first
 *                                        three arguments and its return address, then jumps to the
 *                                        function returned, which sees the original caller */
#if defined(__x86_64__)
#include "base/arch_x86_64.h"
#elif defined(__aarch64__)
#include "base/arch_aarch64.h"
#else
#error "markus supports x86-64 and AArch64"
#endif

/* The kernel's struct sigaction, which is not glibc's. */
struct kernel_action {
    void (*handler)(int, siginfo_t *, void *);
    unsigned long flags;
    void (*restorer)(void);
    uint64_t mask;
};

/* Adds what the kernel needs for the handler to return. */
void arch_complete_action(struct kernel_action *action);

/* Leaves the caller's registers on its own stack, and runs `body` on the stack that ends at `top`.
 * Returns with the scratch registers cleared, so that no address that `body` handled lingers. */
void arch_call_on_stack(void (*body)(void *), void *argument, void *top);

/* Whether the signal arrived just as a system call returned. */
bool arch_context_after_syscall(const ucontext_t *context);

/* The number of the system call that the signal interrupted and that the kernel will make again,
 * or -1 if there is none or the context does not show it. */
long arch_context_restarting_call(const ucontext_t *context);

/* The first or the second argument of a system call, or -1 if the context does not keep them. */
long arch_context_argument(const ucontext_t *context, bool second);

/* Where it does keep them: makes a call that has just returned again, or ends a restarting one. */
void arch_context_repeat_syscall(ucontext_t *context, long number);
void arch_context_end_syscall(ucontext_t *context, long result);

/* Whether the fault that interrupted the context is known to have come of a write. */
bool arch_context_was_writing(const ucontext_t *context);

/* The end of the saved registers that begin at `context`, vector ones included. */
uintptr_t arch_context_end(const ucontext_t *context);

/* Lets this thread read memory under every protection key. Returns the rights to restore. */
uint32_t arch_open_keys(void);
void arch_restore_keys(uint32_t rights);

/* Jumps that replace the start of a function: a short one that reaches ARCH_NEAR_REACH bytes,
 * and a long one that reaches anywhere. */
void arch_write_near_jump(uint8_t *at, const void *target);
void arch_write_far_jump(uint8_t *at, const void *target);
enum { ARCH_FAR_JUMP_BYTES = 16 };

#endif
