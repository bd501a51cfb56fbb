/* Everything that differs between processors, except the scan kernels. */
#ifndef MARKUS_BASE_ARCH_H
#define MARKUS_BASE_ARCH_H

#include "base/base.h"

#include <signal.h>
#include <ucontext.h>

/* Each of these defines:
 *   arch_syscall(number, six arguments)  the result, or -errno; never a cancellation point
 *   arch_relax()                         a pause in a spin loop
 *   arch_bytes_equal(bytes, mask, value) one bit for each of 64 aligned bytes that does, if masked
 *   arch_context_sp, _ip, _result        registers of the code that a signal interrupted
 *   ARCH_FORWARD_AFTER(name, choose)     an exported function that calls `choose` with its first
 *                                        three arguments and its return address, then jumps to the
 *                                        function returned, which sees the original caller */

/* And each file of stubs these:
 *   ARCH_JUMP_WITH(binding, name, data, target)
 *       a function that jumps to `target`, made by the next macro, with the address of `data`
 *   ARCH_CALL_BETWEEN(name, enter, leave, personality)
 *       leaves the registers in a frame of ARCH_FRAME_BYTES, and calls enter(data, frame). That
 *       returns a function and a flag. If the flag is set, it calls the function with the original
 *       arguments, and then `leave`; if not, it jumps to the function
 *   ARCH_NUMBERED_STUBS(name, count, target)
 *       signal handlers, ARCH_STUB_BYTES apart, which jump to `target` with their number and stack
 *       pointer as further arguments. The kernel puts the context ARCH_CONTEXT_OFFSET above that */
#define ARCH_EXPORTED(name) \
    ".weak " #name ";" /* a program that is linked with us may have its own */
#define ARCH_HIDDEN(name) ".globl " #name "; .hidden " #name ";"
#define ARCH_TEXT(number) #number
#if defined(__x86_64__)
#include "base/arch_x86_64.h"
#include "base/stubs_x86_64.h"
#elif defined(__aarch64__)
#include "base/arch_aarch64.h"
#include "base/stubs_aarch64.h"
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

struct system_call {
    long number; /* negative if unknown */
    long arguments[6];
    bool lost_first;  /* the first argument has been overwritten by the result */
    uintptr_t sp, ip; /* the second is the address after the instruction */
};

/* Whether the signal came as a system call returned, or in one that the kernel will make again. */
enum call_stage { CALL_NONE, CALL_RETURNED, CALL_RESTARTING };
enum call_stage arch_context_call(const ucontext_t *context, struct system_call *call);

/* If that call was made by glibc's __syscall_cancel_arch, returns that function, and fills in the
 * call's number if it can. The call must lie in glibc's code, which is given. */
void *arch_context_cancellable(const ucontext_t *context, struct system_call *call,
                               uintptr_t code_start, size_t code_bytes);

/* Has the context go on after that call, with this result. */
void arch_context_end_call(ucontext_t *context, const struct system_call *call, long result);

/* If a call has just failed with EINTR, keeps arch_context_call from making it out. */
void arch_context_seal(ucontext_t *context);

/* Changes if a general register does. */
uint64_t arch_context_digest(const ucontext_t *context);

/* Stores the vector registers in so many bytes, which are aligned to a cache line and were once
 * cleared. The size must have been asked for. */
size_t arch_vector_bytes(void);
void arch_save_vectors(void *area);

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
