/* The inline half of base/arch.h for x86-64. */
#ifndef MARKUS_BASE_ARCH_X86_64_H
#define MARKUS_BASE_ARCH_X86_64_H

#include "base/base.h"

#include <emmintrin.h>
#include <ucontext.h>

enum { ARCH_NEAR_JUMP_BYTES = 5 };
#define ARCH_NEAR_REACH (2 * GIB)

static inline long arch_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    register long r10 __asm__("r10") = d;
    register long r8 __asm__("r8") = e;
    register long r9 __asm__("r9") = f;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
}

static inline void arch_relax(void)
{
    _mm_pause();
}

__attribute__((no_sanitize("thread"))) static inline uint64_t
arch_bytes_equal(const void *bytes, uint8_t mask, uint8_t value)
{
    const __m128i *part = bytes, wanted = _mm_set1_epi8((char)value),
                  kept = _mm_set1_epi8((char)mask);
    return (uint64_t)_mm_movemask_epi8(_mm_cmpeq_epi8(part[0] & kept, wanted)) |
           (uint64_t)_mm_movemask_epi8(_mm_cmpeq_epi8(part[1] & kept, wanted)) << 16 |
           (uint64_t)_mm_movemask_epi8(_mm_cmpeq_epi8(part[2] & kept, wanted)) << 32 |
           (uint64_t)_mm_movemask_epi8(_mm_cmpeq_epi8(part[3] & kept, wanted)) << 48;
}

#define arch_context_sp(context) ((uintptr_t)(context)->uc_mcontext.gregs[REG_RSP])
#define arch_context_ip(context) ((uintptr_t)(context)->uc_mcontext.gregs[REG_RIP])
#define arch_context_result(context) ((context)->uc_mcontext.gregs[REG_RAX])

#define ARCH_FORWARD_AFTER(name, choose)                                                     \
    __asm__(".pushsection .text; .globl " #name "; .type " #name ", @function\n" #name ":\n" \
            ".cfi_startproc; endbr64\n"                                                      \
            "mov (%rsp), %rcx; sub $24, %rsp; .cfi_adjust_cfa_offset 24\n"                   \
            "mov %rdi, (%rsp); mov %rsi, 8(%rsp); mov %rdx, 16(%rsp); call " #choose "\n"    \
            "mov (%rsp), %rdi; mov 8(%rsp), %rsi; mov 16(%rsp), %rdx\n"                      \
            "add $24, %rsp; .cfi_adjust_cfa_offset -24\n"                                    \
            "jmp *%rax\n"                                                                    \
            ".cfi_endproc; .size " #name ", . - " #name "; .popsection")

#endif
