/* The stubs of base/arch.h for AArch64. "hint 34" is BTI's landing pad for a call. */
#ifndef MARKUS_BASE_STUBS_AARCH64_H
#define MARKUS_BASE_STUBS_AARCH64_H

enum { ARCH_FRAME_BYTES = 304, ARCH_STUB_BYTES = 16, ARCH_CONTEXT_OFFSET = 128 };
enum { ARCH_ARGUMENTS_AT = 16 }; /* in the frame */

/* clang-format off */
#define ARCH_JUMP_WITH(binding, name, data, target)                                           \
    __asm__(".pushsection .text; .p2align 2;" binding(name) ".type " #name ", %function\n"    \
            #name ": .cfi_startproc; hint 34\n"                                               \
            "adrp x15, " #data "; add x15, x15, :lo12:" #data "; b " #target "\n"             \
            ".cfi_endproc; .size " #name ", . - " #name "; .popsection")

/* The frame holds every register but those that a call through the PLT may overwrite, and x15. */
#define ARCH_CALL_BETWEEN(name, enter, leave, personality)                                    \
    __asm__(".pushsection .text; .p2align 2;" ARCH_HIDDEN(name) ".type " #name ", %function\n"\
            #name ": .cfi_startproc; .cfi_personality 0x1b, " #personality "\n"               \
            "stp x29, x30, [sp, -304]!; .cfi_def_cfa_offset 304\n"                            \
            ".cfi_offset 29, -304; .cfi_offset 30, -296; mov x29, sp\n"                       \
            "stp x0, x1, [sp, 16]; stp x2, x3, [sp, 32]; stp x4, x5, [sp, 48]\n"              \
            "stp x6, x7, [sp, 64]; stp x8, x9, [sp, 80]; stp x10, x11, [sp, 96]\n"            \
            "stp x12, x13, [sp, 112]; stp x14, x18, [sp, 128]; stp x19, x20, [sp, 144]\n"     \
            "stp x21, x22, [sp, 160]; stp x23, x24, [sp, 176]; stp x25, x26, [sp, 192]\n"     \
            "stp x27, x28, [sp, 208]; stp d8, d9, [sp, 224]; stp d10, d11, [sp, 240]\n"       \
            "stp d12, d13, [sp, 256]; stp d14, d15, [sp, 272]; stp xzr, xzr, [sp, 288]\n"     \
            "mov x0, x15; mov x1, sp; bl " #enter "; mov x16, x0; and w17, w1, 1\n"           \
            "ldp x0, x1, [sp, 16]; ldp x2, x3, [sp, 32]; ldp x4, x5, [sp, 48]\n"              \
            "ldp x6, x7, [sp, 64]; ldr x8, [sp, 80]; cbz w17, 1f; blr x16\n"                  \
            "str x0, [sp, 288]; bl " #leave "; ldr x0, [sp, 288]\n"                           \
            ".cfi_remember_state; ldp x29, x30, [sp], 304\n"                                  \
            ".cfi_def_cfa_offset 0; .cfi_restore 29; .cfi_restore 30; ret\n"                  \
            "1: .cfi_restore_state; ldp x29, x30, [sp], 304\n"                                \
            ".cfi_def_cfa_offset 0; .cfi_restore 29; .cfi_restore 30; br x16\n"               \
            ".cfi_endproc; .size " #name ", . - " #name "; .popsection")

#define ARCH_NUMBERED_STUBS(name, count, target)                                              \
    __asm__(".pushsection .text; .p2align 4;" ARCH_HIDDEN(name) ".type " #name ", %function\n"\
            #name ": .cfi_startproc; .set .Lstub, 0; .rept " ARCH_TEXT(count) "\n"            \
            "hint 34; mov w3, .Lstub; mov x4, sp; b " #target "\n"                            \
            ".set .Lstub, .Lstub + 1; .endr\n"                                                \
            ".cfi_endproc; .size " #name ", . - " #name "; .popsection")
/* clang-format on */

#endif
