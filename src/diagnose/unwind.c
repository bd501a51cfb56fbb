#include "diagnose/unwind.h"

#include "base/sys.h"
#include "diagnose/frame_rule.h"
#include "diagnose/images.h"
#include "os/layout.h"

#include <linux/futex.h>
#include <string.h>
#include <sys/mman.h>

enum { MOST_PAGES_BRIDGED = 32, RULE_BITS = 14, MOST_OWN_FRAMES = 32 };

/* Above these bits, a return address may carry a signature. */
#define CODE_MASK (((uintptr_t)1 << 48) - 1)

static THREAD_LOCAL uintptr_t readable_start, readable_end;

/* Threads share these without a lock: half of one entry and half of another match no address. */
struct kept_rule {
    _Atomic uint64_t rule, rule_xor_pc;
};
#define RULES_BYTES (sizeof(struct kept_rule) << RULE_BITS)

static bool page_is_readable(uintptr_t page)
{
    enum { UNLIKELY_VALUE = 0x6d61726b };
    long result = sys(futex, page, FUTEX_WAIT_PRIVATE, UNLIKELY_VALUE, &(struct timespec){0});
    return result == -EAGAIN || result == -ETIMEDOUT;
}

static bool pages_are_readable(uintptr_t start, uintptr_t end)
{
    for (; start < end; start += SMALLEST_PAGE_BYTES)
        if (!page_is_readable(start))
            return false;
    return true;
}

bool unwind_peek(uintptr_t address, void *copy, size_t size)
{
    if (address > CODE_MASK ||
        !pages_are_readable(align_down(address, SMALLEST_PAGE_BYTES), address + size))
        return false;
    memcpy(copy, (const void *)address, size);
    return true;
}

void unwind_distrust_stack(void)
{
    readable_start = readable_end = 0;
}

static NOINLINE bool widen_readable(uintptr_t address)
{
    const size_t reach = (size_t)MOST_PAGES_BRIDGED * SMALLEST_PAGE_BYTES;
    uintptr_t page = align_down(address, SMALLEST_PAGE_BYTES), end = page + SMALLEST_PAGE_BYTES;
    if (!page_is_readable(page))
        return false;
    if (page - readable_end < reach && pages_are_readable(readable_end, page)) {
        readable_end = end;
    } else if (readable_start - end < reach && pages_are_readable(end, readable_start)) {
        readable_start = page;
    } else {
        readable_end = 0; /* for a signal handler that walks its stack in between */
        atomic_signal_fence(memory_order_seq_cst);
        readable_start = page;
        atomic_signal_fence(memory_order_seq_cst);
        readable_end = end;
    }
    return true;
}

ALWAYS_INLINE bool read_stack(uintptr_t address, uintptr_t *word)
{
    if (unlikely(address % sizeof *word) ||
        (unlikely(address < readable_start || address >= readable_end) && !widen_readable(address)))
        return false;
    *word = *(const uintptr_t *)address;
    return true;
}

/* Code outside every module gets no rule that is kept, since a library may come to lie there. */
static NOINLINE struct rule find_rule(uintptr_t pc, struct kept_rule *kept)
{
    struct image module;
    char code[sizeof SIGNAL_RETURN_CODE - 1];
    bool known = image_around(pc - 1, &module);
    struct rule rule = known ? frame_rule_at(module.frames, pc - 1) : (struct rule){0};
    /* A rule for a plain function spares the system call. AArch64's trampoline has one from fp. */
    if (rule.kind != RULE_FROM_SP && unwind_peek(pc, code, sizeof code) &&
        !memcmp(code, SIGNAL_RETURN_CODE, sizeof code))
        rule.kind = RULE_SIGNAL;
    if (known && kept) {
        uint64_t bits;
        memcpy(&bits, &rule, sizeof bits);
        store_relaxed(&kept->rule, bits);
        store_relaxed(&kept->rule_xor_pc, bits ^ pc);
    }
    return rule;
}

ALWAYS_INLINE struct rule rule_for(uintptr_t pc)
{
    const struct region *region = &regions[REGION_FRAME_RULES];
    if (unlikely(!load_acquire(&region->mapped)) && !region_grow(REGION_FRAME_RULES, RULES_BYTES))
        return find_rule(pc, NULL);
    struct kept_rule *kept =
        (struct kept_rule *)region->start + (pc * GOLDEN_RATIO >> (64 - RULE_BITS));
    uint64_t bits = load_relaxed(&kept->rule);
    if (unlikely((load_relaxed(&kept->rule_xor_pc) ^ bits) != pc))
        return find_rule(pc, kept);
    struct rule rule;
    memcpy(&rule, &bits, sizeof rule);
    return rule;
}

bool unwind_was_used(void)
{
    return load_acquire(&regions[REGION_FRAME_RULES].mapped);
}

void unwind_forget_rules(void)
{
    const struct region *region = &regions[REGION_FRAME_RULES];
    if (unwind_was_used() && sys(madvise, region->start, RULES_BYTES, MADV_DONTNEED))
        memset((void *)region->start, 0, RULES_BYTES); /* the pages are locked */
}

static COLD bool step_over_signal(struct frame *frame)
{
    const ucontext_t *context = (const ucontext_t *)(frame->sp + SIGNAL_CONTEXT_AT);
    uintptr_t registers = (uintptr_t)&context->uc_mcontext, word;
    if (!read_stack(registers, &word) || !read_stack(registers + 34 * sizeof word, &word))
        return false;
    *frame = frame_of_context(context);
    return true;
}

/* A call through a null pointer has left nothing but its return address. */
static COLD bool step_out_of_null(struct frame *frame)
{
    if (frame->link) {
        frame->pc = frame->link & CODE_MASK;
    } else if (read_stack(frame->sp, &frame->pc)) {
        frame->sp += sizeof frame->pc;
    } else {
        return false;
    }
    return frame->pc > NULL_PAGES_BYTES;
}

ALWAYS_INLINE bool step(struct frame *frame)
{
    if (unlikely(frame->pc <= NULL_PAGES_BYTES))
        return step_out_of_null(frame);
    struct rule rule = rule_for(frame->pc);
    uintptr_t cfa =
        (rule.kind == RULE_FROM_SP ? frame->sp : frame->fp) + (uintptr_t)rule.cfa_offset;
    uintptr_t pc = frame->link, fp = frame->fp;
    if (unlikely(rule.kind != RULE_FROM_SP && rule.kind != RULE_FROM_FP)) {
        if (rule.kind == RULE_SIGNAL)
            return step_over_signal(frame);
        if (rule.kind == RULE_END || !read_stack(cfa, &cfa) || !read_stack(fp, &fp))
            return false;
    }
    if ((rule.fp_at && !read_stack(cfa + (uintptr_t)rule.fp_at * sizeof fp, &fp)) ||
        (rule.return_at && !read_stack(cfa + (uintptr_t)rule.return_at * sizeof pc, &pc)) ||
        (pc &= CODE_MASK) <= NULL_PAGES_BYTES)
        return false;
    *frame = (struct frame){pc, cfa, fp, 0};
    return true;
}

bool unwind_can_read(uintptr_t address)
{
    uintptr_t word;
    return read_stack(address, &word);
}

bool unwind_is_one_function(uintptr_t one, uintptr_t other)
{
    struct image module;
    return image_around(other, &module) && one - module.start < module.end - module.start &&
           frame_rules_are_shared(module.frames, one, other);
}

bool unwind_step(struct frame *frame)
{
    return step(frame);
}

void unwind_seek(struct frame *frame, const void *caller)
{
    struct frame outer = *frame;
    for (int i = 0; caller && i < MOST_OWN_FRAMES && step(&outer); i++) {
        if (outer.pc == (uintptr_t)caller) {
            *frame = outer;
            break;
        }
    }
    outer = *frame;
    for (int i = 0; i < MOST_OWN_FRAMES && image_is_ours(outer.pc - 1) && unwind_step(&outer); i++)
        *frame = outer;
}

uint32_t unwind_list(struct frame frame, uint64_t *frames, uint32_t most)
{
    uint32_t depth = 0;
    do
        frames[depth++] = frame.pc;
    while (depth < most && step(&frame));
    return depth;
}

uint64_t unwind_hash(uint64_t hash, const uint64_t *frames, size_t depth)
{
    for (size_t i = 0; i < depth; i++)
        hash = ((hash << 5 | hash >> 59) ^ frames[i]) * GOLDEN_RATIO;
    return hash;
}
