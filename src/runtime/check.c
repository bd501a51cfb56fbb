/* The one test of a range of memory, into which each protection plugs. Compiled code reaches it
 * through markus_rt_check and the checked calls. It takes no lock until it reports. */
#include "format/call_checks.h"
#include "os/protections.h"
#include "runtime/bounds.h"
#include "runtime/tags.h"

#include <stdio.h>
#include <string.h>
#include <wctype.h>

__attribute__((used)) void check_range(const void *start, size_t size, bool write)
{
    uintptr_t address = (uintptr_t)start;
    if (protects(bounds))
        bounds_check(address, size, write);
    if (size && unlikely(tag_is_stale(address))) /* a block is freed whole */
        tags_report((struct access){address, size, write});
}

static void check_transfer(const void *start, size_t size, bool write)
{
    check_range(start, size, write);
    if (protects(tags))
        tags_check_large((struct access){(uintptr_t)start, size, write});
}

static size_t check_room(const void *start)
{
    return protects(bounds) ? bounds_check((uintptr_t)start, 0, false) : SIZE_MAX;
}

EXPORT struct call_checks markus_rt_call_checks = {
    0,       check_range, check_transfer, check_room, strnlen,
    wcsnlen, strcspn,     memchr,         towlower,   vsnprintf,
};

/* What a failed inline check of a tag calls. */
EXPORT _Noreturn void markus_rt_tag_mismatch(uintptr_t address, size_t size, bool write)
{
    check_range((const void *)address, size, write); /* an overflow is named as one */
    tags_report((struct access){address, size, write});
}

/* markus_rt_check(start, size, write) follows LLVM's preserve_most convention, so that a call which
 * is seldom made costs the code around it no registers. */
/* clang-format off */
#define ENTRY_POINT(body)                                                                          \
    __asm__(".pushsection .text\n.p2align 4\n"                                                     \
            ".globl markus_rt_check\n.type markus_rt_check, %function\n"                           \
            "markus_rt_check:\n.cfi_startproc\n" body "ret\n.cfi_endproc\n"                        \
            ".size markus_rt_check, . - markus_rt_check\n.popsection")

#ifdef __x86_64__
ENTRY_POINT("endbr64\n"
            ".irp r, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11\n"
            "push %\\r\n.cfi_adjust_cfa_offset 8\n.endr\n"
            "call check_range\n"
            ".irp r, r11, r10, r9, r8, rdi, rsi, rdx, rcx, rax\n"
            "pop %\\r\n.cfi_adjust_cfa_offset -8\n.endr\n");
#else
ENTRY_POINT("hint 34\n" /* bti c */
            "stp x30, x9, [sp, -64]!\n.cfi_def_cfa_offset 64\n.cfi_offset x30, -64\n"
            "stp x10, x11, [sp, 16]\nstp x12, x13, [sp, 32]\nstp x14, x15, [sp, 48]\n"
            "bl check_range\n"
            "ldp x10, x11, [sp, 16]\nldp x12, x13, [sp, 32]\nldp x14, x15, [sp, 48]\n"
            "ldp x30, x9, [sp], 64\n.cfi_def_cfa_offset 0\n.cfi_restore x30\n");
#endif
/* clang-format on */
