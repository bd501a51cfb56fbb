/* System calls that libc never sees, and waits with pointers in registers and nowhere else. */
#ifndef REGISTERS_H
#define REGISTERS_H

#include "case.h"

/* A function with its arguments, or if that is NULL, a system call that is made inline. */
struct held_call {
    void *function;
    long arguments[6], number;
};

/* Moves each of the words into a register of its own, makes the call, and moves them back. They are
 * every callee-saved register, and the vector registers that a wait in glibc has no use for. */
enum { HELD_REGISTERS = 32 };
long call_holding(volatile uintptr_t words[HELD_REGISTERS], const struct held_call *call);

#ifdef __x86_64__
__asm__(".pushsection .text; .type call_holding, @function; call_holding: .cfi_startproc\n"
        ".irp r, rbx, rbp, r12, r13, r14, r15, rdi\n"
        "push %\\r; .cfi_adjust_cfa_offset 8; .cfi_rel_offset %\\r, 0; .endr\n"
        ".set .Lat, 0; .irp r, rbx, rbp, r12, r13, r14, r15\n"
        "mov .Lat(%rdi), %\\r; movq $0, .Lat(%rdi); .set .Lat, .Lat + 8; .endr\n"
        ".irp n, 3,4,5,6,7,8,9,10,11,12,13,14,15; movdqu .Lat(%rdi), %xmm\\n\n"
        "movq $0, .Lat(%rdi); movq $0, .Lat + 8(%rdi); .set .Lat, .Lat + 16; .endr\n"
        "mov (%rsi), %r11; mov 56(%rsi), %rax; mov 8(%rsi), %rdi; mov 24(%rsi), %rdx\n"
        "mov 32(%rsi), %rcx; mov 40(%rsi), %r8; mov 48(%rsi), %r9; mov 16(%rsi), %rsi\n"
        "test %r11, %r11; jz 1f; call *%r11; jmp 2f\n"
        "1: mov %rcx, %r10; syscall\n"
        "2: mov (%rsp), %rdi; .set .Lat, 0; .irp r, rbx, rbp, r12, r13, r14, r15\n"
        "mov %\\r, .Lat(%rdi); .set .Lat, .Lat + 8; .endr\n"
        ".irp n, 3,4,5,6,7,8,9,10,11,12,13,14,15; movdqu %xmm\\n, .Lat(%rdi)\n"
        "pxor %xmm\\n, %xmm\\n; .set .Lat, .Lat + 16; .endr\n"
        ".irp r, rdi, r15, r14, r13, r12, rbp, rbx; pop %\\r; .cfi_adjust_cfa_offset -8; .endr\n"
        "ret; .cfi_endproc; .popsection");

static inline __attribute__((always_inline)) long inline_syscall(long number, long a, long b,
                                                                 long c, long d, long e, long f)
{
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
    long result;
    __asm__ volatile("mov %k1, %%eax; syscall"
                     : "=&a"(result)
                     : "ri"(number), "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return result;
}
#else
__asm__(
    ".pushsection .text; .type call_holding, %function; call_holding:\n"
    "stp x29, x30, [sp, -176]!; str x0, [sp, 16]\n"
    ".set .Lat, 0; .irp r, x19,x20,x21,x22,x23,x24,x25,x26,x27,x28,d8,d9,d10,d11,d12,d13,d14,d15\n"
    "str \\r, [sp, 24 + .Lat]; ldr \\r, [x0, .Lat]; str xzr, [x0, .Lat]; .set .Lat, .Lat + 8; "
    ".endr\n"
    ".irp n, 18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"
    "ldr x9, [x0, .Lat]; mov v\\n\\().d[\\n % 2], x9; str xzr, [x0, .Lat]; .set .Lat, .Lat + 8; "
    ".endr\n"
    "mov x9, x1; ldr x16, [x9]; ldp x0, x1, [x9, 8]; ldp x2, x3, [x9, 24]\n"
    "ldp x4, x5, [x9, 40]; ldr x8, [x9, 56]\n"
    "cbz x16, 1f; blr x16; b 2f\n"
    "1: svc 0\n"
    "2: ldr x1, [sp, 16]\n"
    ".set .Lat, 0; .irp r, x19,x20,x21,x22,x23,x24,x25,x26,x27,x28,d8,d9,d10,d11,d12,d13,d14,d15\n"
    "str \\r, [x1, .Lat]; ldr \\r, [sp, 24 + .Lat]; .set .Lat, .Lat + 8; .endr\n"
    ".irp n, 18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"
    "mov x9, v\\n\\().d[\\n % 2]; str x9, [x1, .Lat]; movi v\\n\\().2d, 0; .set .Lat, .Lat + 8; "
    ".endr\n"
    "mov x9, 0; ldp x29, x30, [sp], 176; ret; .popsection");

static inline long inline_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b;
    register long x2 __asm__("x2") = c, x3 __asm__("x3") = d, x4 __asm__("x4") = e;
    register long x5 __asm__("x5") = f;
    __asm__ volatile("svc 0"
                     : "+r"(x0)
                     : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
                     : "memory");
    return x0;
}
#endif

/* Returns the result or minus the error. */
#define INLINE(name, ...) INLINE_PADDED(SYS_##name, __VA_ARGS__, 0, 0, 0, 0, 0, 0)
#define INLINE_PADDED(number, a, b, c, d, e, f, ...) \
    inline_syscall(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))

#endif
