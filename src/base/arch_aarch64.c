#include "base/arch.h"

#include <string.h>

__asm__(".pushsection .text; .p2align 2\n"
        ".globl arch_call_on_stack; .hidden arch_call_on_stack\n"
        ".type arch_call_on_stack, %function\n"
        "arch_call_on_stack: .cfi_startproc; hint 34\n" /* bti c, for a linker's veneer */
        "stp x29, x30, [sp, -160]!; .cfi_def_cfa_offset 160\n"
        ".cfi_offset 29, -160; .cfi_offset 30, -152\n"
        "mov x29, sp; .cfi_def_cfa_register 29\n"
        "stp x19, x20, [sp, 16]; stp x21, x22, [sp, 32]; stp x23, x24, [sp, 48]\n"
        "stp x25, x26, [sp, 64]; stp x27, x28, [sp, 80]\n"
        "stp d8, d9, [sp, 96]; stp d10, d11, [sp, 112]\n"
        "stp d12, d13, [sp, 128]; stp d14, d15, [sp, 144]\n"
        "mov sp, x2; mov x2, x0; mov x0, x1; blr x2\n"
        ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18; mov x\\n, 0; .endr\n"
        ".irp n, 0,1,2,3,4,5,6,7,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"
        "movi v\\n\\().2d, 0; .endr\n"
        "mov sp, x29; ldp x29, x30, [sp], 160; .cfi_def_cfa sp, 0; ret\n"
        ".cfi_endproc; .size arch_call_on_stack, . - arch_call_on_stack\n"
        ".popsection");

/* Handlers return through the vDSO. */
void arch_complete_action(struct kernel_action *action)
{
    (void)action;
}

/* A call that will restart looks the same as one that has yet to begin, and may be treated so. */
enum call_stage arch_context_call(const ucontext_t *context, struct system_call *call)
{
    const uint32_t supervisor_call = 0xd4000001, *next = (const uint32_t *)arch_context_ip(context);
    const unsigned long long *saved = context->uc_mcontext.regs;
    *call = (struct system_call){
        .number = (long)saved[8], .sp = arch_context_sp(context), .ip = (uintptr_t)next};
    memcpy(call->arguments, saved, sizeof call->arguments);
    if (*next == supervisor_call) {
        call->ip += sizeof *next;
        return CALL_RESTARTING;
    }
    call->lost_first = true;
    /* The page before the interrupted instruction may be unmapped. */
    return call->ip % (4 * KIB) && next[-1] == supervisor_call ? CALL_RETURNED : CALL_NONE;
}

void *arch_context_cancellable(const ucontext_t *context, struct system_call *call,
                               uintptr_t code_start, size_t code_bytes)
{
    enum { MOST_FUNCTION_BYTES = 64, OPERATION_BITS = 6, BRANCH_WITH_LINK = 0x25 };
    static const uint32_t ending[] = {0xaa0703e5, 0xd4000001,
                                      0xd65f03c0}; /* mov x5, x7; svc; ret */
    uintptr_t caller = context->uc_mcontext.regs[30] - sizeof(uint32_t);
    if (memcmp((const uint32_t *)call->ip - 2, ending, sizeof ending) != 0 ||
        caller - code_start >= code_bytes)
        return NULL;
    uint32_t branch = *(const uint32_t *)caller;
    uintptr_t entry =
        caller + (intptr_t)((int32_t)(branch << OPERATION_BITS) >> OPERATION_BITS) * sizeof branch;
    bool direct = branch >> (32 - OPERATION_BITS) == BRANCH_WITH_LINK;
    return direct && call->ip - entry < MOST_FUNCTION_BYTES ? (void *)entry : NULL;
}

void arch_context_end_call(ucontext_t *context, const struct system_call *call, long result)
{
    context->uc_mcontext.pc = call->ip;
    arch_context_result(context) = result;
}

/* Without its first argument, such a call cannot be made again anyway. */
void arch_context_seal(ucontext_t *context)
{
    (void)context;
}

uint64_t arch_context_digest(const ucontext_t *context)
{
    uint64_t digest = 3 * context->uc_mcontext.pc + context->uc_mcontext.sp;
    for (size_t each = 0; each < COUNT(context->uc_mcontext.regs); each++)
        digest = 3 * digest + context->uc_mcontext.regs[each];
    return digest;
}

/* A system call clears what SVE adds to them. */
size_t arch_vector_bytes(void)
{
    enum { VECTOR_REGISTERS = 32 };
    return VECTOR_REGISTERS * sizeof(uint8x16_t);
}

void arch_save_vectors(void *area)
{
    __asm__ volatile(".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,"
                     "26,27,28,29,30,31\n"
                     "str q\\n, [%0, 16 * \\n]; .endr"
                     :
                     : "r"(area)
                     : "memory");
}

uintptr_t arch_context_end(const ucontext_t *context)
{
    /* Wide SVE registers overflow into an area that an extra_context record names. */
    uintptr_t end = (uintptr_t)(context + 1);
    const struct _aarch64_ctx *record = (const void *)context->uc_mcontext.__reserved;
    for (; record->magic; record = (const void *)((const char *)record + record->size)) {
        const struct extra_context *extra = (const void *)record;
        if (record->magic == EXTRA_MAGIC)
            return max_size(end, extra->datap + extra->size);
    }
    return end;
}

/* Pages under a permission overlay count as inaccessible. */
uint32_t arch_open_keys(void)
{
    return 0;
}

void arch_restore_keys(uint32_t rights)
{
    (void)rights;
}

void arch_write_near_jump(uint8_t *at, const void *target)
{
    const uint32_t branch = 0x14000000, distance_mask = 0x03ffffff;
    uint32_t jump = branch | ((uint32_t)(((uintptr_t)target - (uintptr_t)at) / 4) & distance_mask);
    memcpy(at, &jump, sizeof jump);
    __builtin___clear_cache((char *)at, (char *)at + sizeof jump);
}

void arch_write_far_jump(uint8_t *at, const void *target)
{
    static const uint32_t jump_through_next_word[] = {0x58000050, 0xd61f0200}; /* ldr, br x16 */
    memcpy(at, jump_through_next_word, sizeof jump_through_next_word);
    memcpy(at + sizeof jump_through_next_word, &target, sizeof target);
    __builtin___clear_cache((char *)at, (char *)at + ARCH_FAR_JUMP_BYTES);
}

bool arch_context_was_writing(const ucontext_t *context)
{
    enum { SYNDROME_WRITE = 1 << 6, LOAD_INSTRUCTION = 1 << 22 };
    const struct _aarch64_ctx *record = (const void *)context->uc_mcontext.__reserved;
    for (; record->magic; record = (const void *)((const char *)record + record->size))
        if (record->magic == ESR_MAGIC)
            return ((const struct esr_context *)record)->esr & SYNDROME_WRITE;

    /* An emulator may leave the syndrome out. This bit tells the usual loads from stores. */
    return !(*(const uint32_t *)context->uc_mcontext.pc & LOAD_INSTRUCTION);
}
