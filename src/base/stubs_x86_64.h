/* The stubs of base/arch.h for x86-64. */
#ifndef MARKUS_BASE_STUBS_X86_64_H
#define MARKUS_BASE_STUBS_X86_64_H

enum { ARCH_FRAME_BYTES = 136, ARCH_STUB_BYTES = 16, ARCH_CONTEXT_OFFSET = 8 };
enum { ARCH_ARGUMENTS_AT = 8 }; /* in the frame */

/* clang-format off */
#define ARCH_JUMP_WITH(binding, name, data, target)                                           \
    __asm__(".pushsection .text; .p2align 4;" binding(name) ".type " #name ", @function\n"    \
            #name ": .cfi_startproc; endbr64; lea " #data "(%rip), %r11; jmp " #target "\n"   \
            ".cfi_endproc; .size " #name ", . - " #name "; .popsection")

/* The frame holds a copy of the seventh argument, and then every register. */
#define ARCH_CALL_BETWEEN(name, enter, leave, personality)                                    \
    __asm__(".pushsection .text; .p2align 4;" ARCH_HIDDEN(name) ".type " #name ", @function\n"\
            #name ": .cfi_startproc; .cfi_personality 0x1b, " #personality "\n"               \
            "sub $136, %rsp; .cfi_adjust_cfa_offset 136\n"                                    \
            ".set .Lslot, 8\n"                                                                \
            ".irp r, rdi, rsi, rdx, rcx, r8, r9, rax, r10, rbx, rbp, r12, r13, r14, r15\n"    \
            "mov %\\r, .Lslot(%rsp); .set .Lslot, .Lslot + 8; .endr\n"                        \
            "mov 144(%rsp), %rax; mov %rax, (%rsp); movq $0, 120(%rsp); movq $0, 128(%rsp)\n" \
            "mov %r11, %rdi; mov %rsp, %rsi; call " #enter "\n"                               \
            "mov %rax, %r11; test %dl, %dl\n"                                                 \
            ".set .Lslot, 8\n"                                                                \
            ".irp r, rdi, rsi, rdx, rcx, r8, r9, rax, r10\n"                                  \
            "mov .Lslot(%rsp), %\\r; .set .Lslot, .Lslot + 8; .endr\n"                        \
            "jz 1f; call *%r11\n"                                                             \
            "mov %rax, 120(%rsp); call " #leave "; mov 120(%rsp), %rax\n"                     \
            ".cfi_remember_state; add $136, %rsp; .cfi_adjust_cfa_offset -136; ret\n"         \
            "1: .cfi_restore_state; add $136, %rsp; .cfi_adjust_cfa_offset -136; jmp *%r11\n" \
            ".cfi_endproc; .size " #name ", . - " #name "; .popsection")

#define ARCH_NUMBERED_STUBS(name, count, target)                                              \
    __asm__(".pushsection .text; .p2align 4;" ARCH_HIDDEN(name) ".type " #name ", @function\n"\
            #name ": .cfi_startproc; .set .Lstub, 0; .rept " ARCH_TEXT(count) "\n"            \
            "endbr64; mov $.Lstub, %ecx; jmp 1f; .p2align 4; .set .Lstub, .Lstub + 1; .endr\n"\
            "1: mov %rsp, %r8; jmp " #target "\n"                                             \
            ".cfi_endproc; .size " #name ", . - " #name "; .popsection")
/* clang-format on */

#endif
