/* The inline half of base/arch.h for AArch64. */
#ifndef MARKUS_BASE_ARCH_AARCH64_H
#define MARKUS_BASE_ARCH_AARCH64_H

#include "base/base.h"

#include <arm_neon.h>
#include <ucontext.h>

enum { ARCH_NEAR_JUMP_BYTES = 4 };
#define ARCH_NEAR_REACH (128 * MIB)

static inline long arch_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    register long x8 __asm__("x8") = number;
    register long x0 __asm__("x0") = a;
    register long x1 __asm__("x1") = b;
    register long x2 __asm__("x2") = c;
    register long x3 __asm__("x3") = d;
    register long x4 __asm__("x4") = e;
    register long x5 __asm__("x5") = f;
    __asm__ volatile("svc 0"
                     : "+r"(x0)
                     : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
                     : "memory");
    return x0;
}

static inline void arch_relax(void)
{
    __asm__ volatile("yield");
}

static inline uint64_t arch_bytes_equal(const void *bytes, uint8_t mask, uint8_t value)
{
    const uint8x16_t *part = bytes, wanted = vdupq_n_u8(value), kept = vdupq_n_u8(mask);
    const uint8x16_t weights = vreinterpretq_u8_u64(vdupq_n_u64(0x8040201008040201));
    uint8x16_t low = vpaddq_u8(vceqq_u8(part[0] & kept, wanted) & weights,
                               vceqq_u8(part[1] & kept, wanted) & weights);
    uint8x16_t high = vpaddq_u8(vceqq_u8(part[2] & kept, wanted) & weights,
                                vceqq_u8(part[3] & kept, wanted) & weights);
    uint8x16_t sums = vpaddq_u8(low, high);
    return vgetq_lane_u64(vreinterpretq_u64_u8(vpaddq_u8(sums, sums)), 0);
}

#define arch_context_sp(context) ((uintptr_t)(context)->uc_mcontext.sp)
#define arch_context_ip(context) ((uintptr_t)(context)->uc_mcontext.pc)
#define arch_context_result(context) (*(long long *)&(context)->uc_mcontext.regs[0])

#define ARCH_FORWARD_AFTER(name, choose)                                                           \
    __asm__(".pushsection .text; .p2align 2; .globl " #name "; .type " #name ", %function\n" #name \
            ": .cfi_startproc; hint 34\n"                                                          \
            "stp x29, x30, [sp, -48]!; .cfi_def_cfa_offset 48; .cfi_offset 30, -40\n"              \
            "stp x0, x1, [sp, 16]; str x2, [sp, 32]; mov x3, x30; bl " #choose "\n"                \
            "mov x16, x0; ldp x0, x1, [sp, 16]; ldr x2, [sp, 32]\n"                                \
            "ldp x29, x30, [sp], 48; .cfi_def_cfa_offset 0; .cfi_restore 30; br x16\n"             \
            ".cfi_endproc; .size " #name ", . - " #name "; .popsection")

#endif
