/* What unwinding needs to know about each processor. */
#ifndef MARKUS_DIAGNOSE_MACHINE_H
#define MARKUS_DIAGNOSE_MACHINE_H

#include "base/arch.h"

/* `pc` follows the rule of struct trace. `link` is the link register, where there is one. */
struct frame {
    uintptr_t pc, sp, fp, link;
};

#if defined(__x86_64__)

enum { DWARF_FP = 6, DWARF_SP = 7, BELOW_SP_BYTES = 128 };

/* The code to which a signal handler returns, and where the context lies above its stack pointer.
 */
#define SIGNAL_RETURN_CODE "\x48\xc7\xc0\x0f\0\0\0\x0f"
enum { SIGNAL_CONTEXT_AT = 0 };

ALWAYS_INLINE void frame_of_caller(struct frame *frame)
{
    __asm__ volatile("mov %%rbp, %2; mov %%rsp, %1; lea 1(%%rip), %0"
                     : "=r"(frame->pc), "=m"(frame->sp), "=m"(frame->fp));
}

static inline struct frame frame_of_context(const ucontext_t *context)
{
    return (struct frame){arch_context_ip(context) + 1, arch_context_sp(context),
                          (uintptr_t)context->uc_mcontext.gregs[REG_RBP], 0};
}

/* Whether arch_context_was_writing tells a read by saying no. */
enum { READS_ARE_KNOWN = true };

#else

enum { DWARF_FP = 29, DWARF_SP = 31, BELOW_SP_BYTES = 0 };

#define SIGNAL_RETURN_CODE "\x68\x11\x80\xd2\x01\0\0\xd4"
enum { SIGNAL_CONTEXT_AT = sizeof(siginfo_t) };

ALWAYS_INLINE void frame_of_caller(struct frame *frame)
{
    __asm__ volatile("str x29, %2; str x30, %3; mov %1, sp; adr %0, . + 1"
                     : "=&r"(frame->pc), "=&r"(frame->sp), "=m"(frame->fp), "=m"(frame->link));
}

static inline struct frame frame_of_context(const ucontext_t *context)
{
    const mcontext_t *registers = &context->uc_mcontext;
    return (struct frame){registers->pc + 1, registers->sp, registers->regs[29],
                          registers->regs[30]};
}

enum { READS_ARE_KNOWN = false };

#endif
#endif
