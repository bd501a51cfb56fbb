#include "base/arch.h"

#include <cpuid.h>
#include <errno.h>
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

enum { SYSCALL_BYTES = 2 };

/* "mov eax, register", from one that the call preserves. */
static long number_copied_before(const uint8_t *code, const greg_t *saved)
{
    enum { MOVE = 0x89, TO_EAX_MASK = 0xc7, TO_EAX = 0xc0, SOURCE_SHIFT = 3, LOST = -1 };
    enum { WIDE_PREFIX = 0x48, HIGH_SOURCE_PREFIX = 0x44 };
    static const short sources[2][8] = {
        {LOST, LOST, REG_RDX, REG_RBX, LOST, REG_RBP, REG_RSI, REG_RDI},
        {REG_R8, REG_R9, REG_R10, LOST, REG_R12, REG_R13, REG_R14, REG_R15}};
    if (code[-2] != MOVE || (code[-1] & TO_EAX_MASK) != TO_EAX)
        return -1;
    bool high = (code[-3] | WIDE_PREFIX) == (HIGH_SOURCE_PREFIX | WIDE_PREFIX);
    bool other_prefix = !high && code[-3] > 0x40 && code[-3] <= 0x4f && code[-3] != WIDE_PREFIX;
    int source = sources[high][code[-1] >> SOURCE_SHIFT & 7];
    return other_prefix || source == LOST ? -1 : (int)saved[source];
}

/* "mov rax, [rsp + offset]" or "[rbp + offset]", as in glibc for a thread that cannot be cancelled.
 */
static long number_fetched_before(const uint8_t *code, const greg_t *saved)
{
    int base = !memcmp(code - 5, "\x48\x8b\x44\x24", 4) ? REG_RSP
               : !memcmp(code - 4, "\x48\x8b\x45", 3)   ? REG_RBP
                                                        : -1;
    enum { MOST_FRAME_BYTES = 256 };
    if (base < 0)
        return -1;
    uintptr_t place = (uintptr_t)saved[base] + (int8_t)code[-1];
    return place - (uintptr_t)saved[REG_RSP] < MOST_FRAME_BYTES ? *(const long *)place : -1;
}

/* The result has overwritten the number, but nearly all code loads that just before the call. */
static long number_loaded_before(uintptr_t call, const greg_t *saved)
{
    enum {
        MOVE_TO_EAX = 0xb8,
        MOVE_BYTES = 5,
        LOOKED_AT_BYTES = 7,
        PREFIX_MASK = 0xf0,
        PREFIX = 0x40
    };
    const uint8_t *code = (const uint8_t *)call;
    if (call % (4 * KIB) < LOOKED_AT_BYTES) /* the page before may be unmapped */
        return -1;
    uint32_t rights = arch_open_keys(), operand; /* code may be execute-only */
    memcpy(&operand, code - sizeof operand, sizeof operand);
    long number = -1;
    if (!memcmp(code - 2, "\x31\xc0", 2) && (code[-3] & PREFIX_MASK) != PREFIX) /* xor eax, eax */
        number = 0;
    else if ((code[-MOVE_BYTES] == MOVE_TO_EAX &&
              (code[-MOVE_BYTES - 1] & PREFIX_MASK) != PREFIX) ||
             !memcmp(code - LOOKED_AT_BYTES, "\x48\xc7\xc0", 3)) /* or to rax */
        number = operand;
    else if ((number = number_fetched_before(code, saved)) < 0)
        number = number_copied_before(code, saved);
    arch_restore_keys(rights);
    return number;
}

/* The instruction leaves its return address in rcx, and the flags in r11. */
enum call_stage arch_context_call(const ucontext_t *context, struct system_call *call)
{
    const greg_t *saved = context->uc_mcontext.gregs;
    *call = (struct system_call){.number = -1,
                                 .arguments = {saved[REG_RDI], saved[REG_RSI], saved[REG_RDX],
                                               saved[REG_R10], saved[REG_R8], saved[REG_R9]},
                                 .sp = arch_context_sp(context),
                                 .ip = (uintptr_t)saved[REG_RCX]};
    if (saved[REG_R11] != saved[REG_EFL])
        return CALL_NONE;
    if (saved[REG_RCX] == saved[REG_RIP]) {
        call->number = number_loaded_before(call->ip - SYSCALL_BYTES, saved);
        return CALL_RETURNED;
    }
    if (saved[REG_RCX] != saved[REG_RIP] + SYSCALL_BYTES)
        return CALL_NONE;
    call->number = saved[REG_RAX];
    return CALL_RESTARTING;
}

enum { CALL_BYTES = 5, MOST_FUNCTION_BYTES = 512 };

/* The function that a direct call, which returns to `after`, has entered, if that holds `inside`.
 */
static uintptr_t entered_from(uintptr_t after, uintptr_t inside, uintptr_t code_start,
                              size_t code_bytes)
{
    enum { CALL_RELATIVE = 0xe8 };
    int32_t distance;
    if (after - CALL_BYTES - code_start >= code_bytes - CALL_BYTES ||
        *(const uint8_t *)(after - CALL_BYTES) != CALL_RELATIVE)
        return 0;
    memcpy(&distance, (const void *)(after - sizeof distance), sizeof distance);
    return inside - (after + distance) < MOST_FUNCTION_BYTES ? after + distance : 0;
}

/* The function keeps no copy of the number. Its caller has it as the seventh argument, which lies
 * just above that caller's return address. */
void *arch_context_cancellable(const ucontext_t *context, struct system_call *call,
                               uintptr_t code_start, size_t code_bytes)
{
    enum { FIRST_SAVED_WORD = 3, MOST_FRAME_WORDS = 16 };
    static const char ending[] =
        "\x4c\x89\x5c\x24\x08\x0f\x05\xc3"; /* mov [rsp + 8], r11; syscall; ret */
    if (memcmp((const char *)call->ip + 1 - strlen(ending), ending, strlen(ending)) != 0)
        return NULL;
    const uintptr_t *stack = (const uintptr_t *)arch_context_sp(context);
    for (size_t i = FIRST_SAVED_WORD + 1; call->number < 0 && i < MOST_FRAME_WORDS; i += 2)
        if (entered_from(stack[i], stack[0], code_start, code_bytes))
            call->number = (long)stack[i + 1];
    return (void *)entered_from(stack[0], call->ip, code_start, code_bytes);
}

void arch_context_end_call(ucontext_t *context, const struct system_call *call, long result)
{
    context->uc_mcontext.gregs[REG_RIP] = (greg_t)call->ip;
    arch_context_result(context) = result;
    arch_context_seal(context);
}

void arch_context_seal(ucontext_t *context)
{
    greg_t *saved = context->uc_mcontext.gregs;
    if (saved[REG_RAX] == -EINTR && saved[REG_RCX] == saved[REG_RIP] &&
        saved[REG_R11] == saved[REG_EFL])
        saved[REG_RCX] = 0; /* no code may expect it to survive the call */
}

uint64_t arch_context_digest(const ucontext_t *context)
{
    uint64_t digest = 0;
    for (int each = REG_R8; each <= REG_RIP; each++)
        digest = 3 * digest + (uint64_t)context->uc_mcontext.gregs[each];
    return digest;
}

enum { LEGACY_VECTOR_BYTES = 512 };
static _Atomic uint32_t vector_bytes;

size_t arch_vector_bytes(void)
{
    enum { STATE_LEAF = 0xd, AVX_STATE = 2, LAST_AVX512_STATE = 7 };
    if (load_relaxed(&vector_bytes))
        return load_relaxed(&vector_bytes);
    unsigned size, offset, c, d, end = LEGACY_VECTOR_BYTES;
    if (__get_cpuid(1, &size, &offset, &c, &d) && (c & bit_OSXSAVE)) {
        __cpuid_count(STATE_LEAF, LAST_AVX512_STATE, size, offset, c, d);
        if (!size)
            __cpuid_count(STATE_LEAF, AVX_STATE, size, offset, c, d);
        end = size ? offset + size : end;
    }
    store_relaxed(&vector_bytes, end);
    return end;
}

void arch_save_vectors(void *area)
{
    enum { X87_SSE_AVX_AND_AVX512 = 0xe7 };
    if (load_relaxed(&vector_bytes) > LEGACY_VECTOR_BYTES)
        __asm__ volatile("xsave64 (%0)"
                         :
                         : "r"(area), "a"(X87_SSE_AVX_AND_AVX512), "d"(0)
                         : "memory");
    else
        __asm__ volatile("fxsave64 (%0)" : : "r"(area) : "memory");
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
