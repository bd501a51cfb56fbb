#include "diagnose/hindsight.h"

#include "diagnose/images.h"
#include "diagnose/provenance.h"
#include "diagnose/unwind.h"

#include <string.h>

static bool is_freed(uintptr_t address)
{
    struct placed block = provenance_block_around(address);
    return block.start && block.around.state == SLOT_QUARANTINED;
}

#if defined(__x86_64__)

/* A register that merely points to a freed block proves nothing: one does after every free. So the
 * last few instructions are replayed, to see whether one of them read from such a block. Only the
 * handful that move pointers about are recognised, and other bytes are passed over. */
enum { WINDOW_BYTES = 48, MOST_STEPS = WINDOW_BYTES / 2, MOST_FRAMES = 3 };
enum { RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI, REGISTERS = 16, ABSOLUTE = REGISTERS, OBSCURE };
enum { SCRATCH = 0x0fc7 }; /* one bit for each register that a call may change */

enum action { NOTHING, LOAD, ADD, CALL, CALL_OUT, CALL_THROUGH };

/* LOAD and ADD put [base + offset] or base + offset in `target`. */
struct step {
    enum action action;
    unsigned target, base;
    intptr_t offset;
};

struct replay {
    uintptr_t values[ABSOLUTE + 1];
    uint32_t known;
    uintptr_t read,
        passed; /* in a freed block: what was loaded, and what the last call was given */
};

static intptr_t signed_at(const uint8_t *code, size_t bytes)
{
    int32_t value = *code > INT8_MAX ? *code - (UINT8_MAX + 1) : *code;
    if (bytes == sizeof value)
        memcpy(&value, code, sizeof value);
    return bytes ? value : 0;
}

/* Reads the operands that begin with a ModRM byte. Returns their length. */
static size_t decode_operands(const uint8_t *code, uint8_t rex, uintptr_t address,
                              struct step *step)
{
    unsigned mode = *code >> 6, base = *code & 7;
    bool has_sib = mode != 3 && base == RSP, indexed = has_sib && (code[1] >> 3 & 7) != RSP;
    base = has_sib ? code[1] & 7 : base;
    bool baseless = !mode && base == RBP;
    size_t offset_bytes = mode == 1 ? 1 : mode == 2 || baseless ? 4 : 0;
    size_t length = 1 + has_sib + offset_bytes;
    step->target = (*code >> 3 & 7) | (rex & 4U) << 1;
    step->base = indexed ? OBSCURE : baseless ? ABSOLUTE : base | (rex & 1U) << 3;
    step->offset = signed_at(code + 1 + has_sib, offset_bytes);
    if (baseless && !has_sib)
        step->offset += (intptr_t)(address + length);
    return length;
}

/* A call of another module, such as free, goes to a stub that jumps through a table. */
static enum action kind_of_call(uintptr_t target)
{
    uint8_t code[8];
    struct image module;
    if (!image_around(target, &module) || !unwind_peek(target, code, sizeof code))
        return NOTHING;
    return memmem(code, sizeof code, "\xff\x25", 2) || image_is_ours(target) ? CALL_OUT : CALL;
}

/* Returns the length of the instruction at `address`, which is 1 if it is not recognised. */
static size_t decode(const uint8_t *code, uintptr_t address, struct step *step)
{
    uint8_t rex = (*code & 0xf0) == 0x40 ? *code : 0;
    size_t head = rex ? 2 : 1;
    uint8_t operation = code[head - 1];
    bool wide = rex & 8, direct = code[head] >> 6 == 3;
    size_t length = head + decode_operands(code + head, rex, address + head, step);
    step->action = NOTHING;
    if (wide && (operation == 0x8b || operation == 0x8d)) {
        step->action = operation == 0x8d || direct ? ADD : LOAD;
    } else if (wide && operation == 0x89) {
        *step = (struct step){direct && step->target != RSP ? ADD : NOTHING, step->base,
                              step->target, 0};
    } else if (wide && operation == 0x83 && direct && step->target == 0) {
        *step = (struct step){step->base == RSP ? NOTHING : ADD, step->base, step->base,
                              signed_at(code + length, 1)};
        return length + 1;
    } else if (operation == 0xff && (step->target & 7) == 2) {
        step->action = direct || step->base == ABSOLUTE ? CALL_OUT : CALL_THROUGH;
    } else if (*code == 0xe8) {
        step->action = kind_of_call(address + 5 + (uintptr_t)signed_at(code + 1, 4));
        return step->action == NOTHING ? 1 : 5;
    } else if (!memcmp(code, "\xb8\0\0\0", 5) || !memcmp(code, "\x31\xc0", 2)) {
        *step = (struct step){ADD, RAX, ABSOLUTE, 0};
        return *code == 0xb8 ? 5 : 2;
    } else {
        return 1;
    }
    return length;
}

static uint32_t changed_by(const struct step *step)
{
    return step->action >= CALL ? SCRATCH : 1U << step->target;
}

static uintptr_t freed_in(const struct replay *replay, unsigned number)
{
    return replay->known >> number & 1 && is_freed(replay->values[number]) ? replay->values[number]
                                                                           : 0;
}

static void take_step(struct replay *replay, const struct step *step, bool last)
{
    bool known = replay->known >> step->base & 1;
    uintptr_t value = known ? replay->values[step->base] + (uintptr_t)step->offset : 0;
    if ((step->action == LOAD || step->action == CALL_THROUGH) && known && is_freed(value))
        replay->read = value;
    if (step->action >= CALL) {
        if (last) /* it has not returned */
            return;
        replay->passed = step->action == CALL ? freed_in(replay, RDI) : 0;
        replay->read = 0; /* the call may be what freed the block */
        known = false;
    } else {
        if (step->base != RAX)
            replay->passed = 0;
        known = known && (step->action == ADD || unwind_peek(value, &value, sizeof value));
        replay->values[step->target] = value;
    }
    replay->known = known ? replay->known | changed_by(step) : replay->known & ~changed_by(step);
}

/* Replays what came before `end`, where the `valid` registers had the values in `after`. */
static struct replay replay_until(uintptr_t end, const uintptr_t *after, uint32_t valid,
                                  bool calling)
{
    uint8_t code[WINDOW_BYTES + 16] = {0};
    struct step steps[MOST_STEPS + 1];
    struct replay replay = {.known = 1U << ABSOLUTE};
    size_t count = 0, at = 0;
    if (!unwind_peek(end - WINDOW_BYTES, code, WINDOW_BYTES))
        return replay;
    while (at < WINDOW_BYTES) {
        size_t length = decode(code + at, end - WINDOW_BYTES + at, &steps[count]);
        bool fits = at + length <= WINDOW_BYTES;
        count += fits && steps[count].action != NOTHING;
        at += fits ? length : 1;
    }
    for (size_t i = 0; i <= count; i++) {
        /* A register that nothing changes from here on already has its last value. */
        uint32_t settled = valid;
        for (size_t later = i; later < count - (calling && count); later++)
            settled &= ~changed_by(&steps[later]);
        for (unsigned number = 0; number < REGISTERS; number++)
            if ((settled & ~replay.known) >> number & 1)
                replay.values[number] = after[number];
        replay.known |= settled;
        if (i < count)
            take_step(&replay, &steps[i], calling && i == count - 1);
    }
    return replay;
}

uintptr_t hindsight_freed_address(const ucontext_t *context)
{
    static const uint8_t places[REGISTERS] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP,
                                              REG_RSI, REG_RDI, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                              REG_R12, REG_R13, REG_R14, REG_R15};
    uintptr_t after[REGISTERS];
    for (size_t number = 0; number < REGISTERS; number++)
        after[number] = (uintptr_t)context->uc_mcontext.gregs[places[number]];
    struct frame frame = frame_of_context(context);
    bool jumped_to_null = frame.pc <= NULL_PAGES_BYTES;
    struct replay replay = replay_until(frame.pc - 1, after, UINT16_MAX, false);
    if (replay.read || (replay.passed && after[RAX] < NULL_PAGES_BYTES))
        return replay.read ? replay.read : replay.passed;

    /* The null pointer, or the freed block itself, may have been an argument. */
    unwind_distrust_stack();
    for (int depth = 1; depth < MOST_FRAMES && unwind_step(&frame); depth++) {
        after[RSP] = frame.sp;
        after[RBP] = frame.fp;
        bool untouched = jumped_to_null && depth == 1;
        replay = replay_until(frame.pc, after, UINT16_MAX & ~(untouched ? 0 : SCRATCH), true);
        if (replay.read || freed_in(&replay, RDI))
            return replay.read ? replay.read : replay.values[RDI];
    }
    return 0;
}

#else

/* The object of a call is its first argument, and is kept in the first register that lasts. */
uintptr_t hindsight_freed_address(const ucontext_t *context)
{
    static const unsigned usual[] = {0, 19};
    for (size_t i = 0; i < COUNT(usual); i++)
        if (is_freed(context->uc_mcontext.regs[usual[i]]))
            return context->uc_mcontext.regs[usual[i]];
    return 0;
}

#endif
