#include "base/arch.h"

#include <cpuid.h>
#include <string.h>

void arch_return_from_signal(void);

/* Unwinders recognise a signal frame by these exact instructions, and debuggers by the name. */
__asm__(".pushsection .text\n"
        "nop\n"
        ".globl arch_return_from_signal; .hidden arch_return_from_signal\n"
        "arch_return_from_signal: __restore_rt: movq $15, %rax; syscall\n"

        ".globl arch_call_on_stack; .hidden arch_call_on_stack\n"
        ".type arch_call_on_stack, @function\n"
        "arch_call_on_stack: .cfi_startproc\n"
        "push %rbp; .cfi_def_cfa_offset 16; .cfi_offset %rbp, -16\n"
        "mov %rsp, %rbp; .cfi_def_cfa_register %rbp\n"
        "push %rbx; push %r12; push %r13; push %r14; push %r15\n"
        "mov %rdx, %rsp; mov %rdi, %rax; mov %rsi, %rdi; call *%rax\n"
        ".irp r, eax, ecx, edx, esi, edi, r8d, r9d, r10d, r11d; xor %\\r, %\\r; .endr\n"
        ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15; pxor %xmm\\n, %xmm\\n; .endr\n"
        "leave; .cfi_def_cfa %rsp, 8; ret\n"
        ".cfi_endproc; .size arch_call_on_stack, . - arch_call_on_stack\n"
        ".popsection");

void arch_complete_action(struct kernel_action *action)
{
    enum { HAS_RESTORER = 0x04000000 };
    action->flags |= HAS_RESTORER;
    action->restorer = arch_return_from_signal;
}

bool arch_context_after_syscall(const ucontext_t *context)
{
    /* The instruction leaves its return address in rcx. */
    const greg_t *registers = context->uc_mcontext.gregs;
    return registers[REG_RCX] == registers[REG_RIP];
}

enum { SYSCALL_BYTES = 2 };

long arch_context_restarting_call(const ucontext_t *context)
{
    /* The kernel has stepped back over the instruction, which also left the flags in r11. */
    const greg_t *registers = context->uc_mcontext.gregs;
    bool restarting = registers[REG_RCX] == registers[REG_RIP] + SYSCALL_BYTES &&
                      registers[REG_R11] == registers[REG_EFL];
    return restarting ? (long)registers[REG_RAX] : -1;
}

long arch_context_argument(const ucontext_t *context, bool second)
{
    return (long)context->uc_mcontext.gregs[second ? REG_RSI : REG_RDI];
}

void arch_context_end_syscall(ucontext_t *context, long result)
{
    context->uc_mcontext.gregs[REG_RIP] += SYSCALL_BYTES;
    context->uc_mcontext.gregs[REG_RAX] = result;
}

void arch_context_repeat_syscall(ucontext_t *context, long number)
{
    context->uc_mcontext.gregs[REG_RIP] -= SYSCALL_BYTES;
    context->uc_mcontext.gregs[REG_RAX] = number;
}

uintptr_t arch_context_end(const ucontext_t *context)
{
    enum { SOFTWARE_BYTES_AT = 464 };
    const char *vectors = (const char *)context->uc_mcontext.fpregs;
    if (!vectors)
        return (uintptr_t)(&context->uc_mcontext + 1);
    struct _fpx_sw_bytes extension;
    memcpy(&extension, vectors + SOFTWARE_BYTES_AT, sizeof extension);
    bool extended = extension.magic1 == FP_XSTATE_MAGIC1;
    return (uintptr_t)vectors + (extended ? extension.xstate_size : sizeof(struct _fpstate));
}

static bool has_keys(void)
{
    /* cpuid traps to the hypervisor, so ask once. */
    enum { UNKNOWN, ABSENT, PRESENT };
    static _Atomic int keys;
    if (load_relaxed(&keys) == UNKNOWN) {
        unsigned a, b, c, d;
        bool enabled = __get_cpuid_count(7, 0, &a, &b, &c, &d) && (c & bit_OSPKE);
        store_relaxed(&keys, enabled ? PRESENT : ABSENT);
    }
    return load_relaxed(&keys) == PRESENT;
}

uint32_t arch_open_keys(void)
{
    uint32_t rights = 0;
    if (has_keys())
        __asm__ volatile("rdpkru" : "=a"(rights) : "c"(0) : "rdx");
    arch_restore_keys(0);
    return rights;
}

void arch_restore_keys(uint32_t rights)
{
    if (has_keys())
        __asm__ volatile("wrpkru" : : "a"(rights), "c"(0), "d"(0) : "memory");
}

void arch_write_near_jump(uint8_t *at, const void *target)
{
    enum { JUMP_RELATIVE = 0xe9 };
    int32_t distance = (int32_t)((uintptr_t)target - (uintptr_t)at - ARCH_NEAR_JUMP_BYTES);
    at[0] = JUMP_RELATIVE;
    memcpy(at + 1, &distance, sizeof distance);
}

void arch_write_far_jump(uint8_t *at, const void *target)
{
    static const uint8_t jump_through_next_word[] = {0xff, 0x25, 0, 0, 0, 0};
    memcpy(at, jump_through_next_word, sizeof jump_through_next_word);
    memcpy(at + sizeof jump_through_next_word, &target, sizeof target);
}

bool arch_context_was_writing(const ucontext_t *context)
{
    enum { PAGE_FAULT_WRITE = 2 };
    return context->uc_mcontext.gregs[REG_ERR] & PAGE_FAULT_WRITE;
}
