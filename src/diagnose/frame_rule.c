/* The formats are those of DWARF 5, section 6.4, and of the Linux Standard Base. */
#include "diagnose/frame_rule.h"

#include "diagnose/machine.h"

#include <string.h>

enum operation {
    NOP = 0x00,
    ADVANCE_1 = 0x02,
    ADVANCE_2 = 0x03,
    ADVANCE_4 = 0x04,
    OFFSET_EXTENDED = 0x05,
    RESTORE_EXTENDED = 0x06,
    UNDEFINED = 0x07,
    SAME_VALUE = 0x08,
    REGISTER = 0x09,
    REMEMBER_STATE = 0x0a,
    RESTORE_STATE = 0x0b,
    DEFINE_CFA = 0x0c,
    DEFINE_CFA_REGISTER = 0x0d,
    DEFINE_CFA_OFFSET = 0x0e,
    DEFINE_CFA_EXPRESSION = 0x0f,
    EXPRESSION = 0x10,
    OFFSET_EXTENDED_SIGNED = 0x11,
    DEFINE_CFA_SIGNED = 0x12,
    DEFINE_CFA_OFFSET_SIGNED = 0x13,
    VALUE_EXPRESSION = 0x16,
    TOGGLE_SIGNING = 0x2d,
    ARGUMENTS_SIZE = 0x2e,
    /* These three have an operand in their low bits. */
    ADVANCE = 0x40,
    OFFSET = 0x80,
    RESTORE = 0xc0,
    LOW_BITS = 0x3f,
};
enum { OP_DEREFERENCE = 0x06, OP_FP_PLUS = 0x70 + DWARF_FP };
enum { MOST_REMEMBERED = 4, LOST = 1 }; /* no register is saved at an odd offset */

struct row {
    enum rule_kind kind;
    int64_t cfa_offset, fp_at, return_at; /* in bytes */
};

struct machine {
    const uint8_t *next;
    uint64_t code_factor, return_register;
    int64_t data_factor;
    uintptr_t address;
    struct row row, initial, remembered[MOST_REMEMBERED];
    unsigned depth;
};

static uint64_t take_bytes(struct machine *machine, size_t count)
{
    uint64_t value = 0;
    memcpy(&value, machine->next, count);
    machine->next += count;
    return value;
}

static int64_t take_leb(struct machine *machine, bool is_signed)
{
    uint64_t value = 0;
    unsigned shift = 0;
    uint8_t byte;
    do {
        byte = *machine->next++;
        value |= (uint64_t)(byte & 0x7f) << shift;
        shift += 7;
    } while (byte & 0x80 && shift < 63);
    return (int64_t)(is_signed && byte & 0x40 ? value | ~(uint64_t)0 << shift : value);
}

/* Without the base that the encoding would add. */
static uint64_t take_encoded(struct machine *machine, uint8_t encoding)
{
    static const uint8_t bytes[8] = {8, 0, 2, 4, 8};
    size_t count = bytes[encoding % 8];
    return count ? take_bytes(machine, count) : (uint64_t)take_leb(machine, false);
}

static void set_saved(struct machine *machine, uint64_t number, int64_t at)
{
    if (number == DWARF_FP)
        machine->row.fp_at = at;
    else if (number == machine->return_register)
        machine->row.return_at = at;
}

static void restore(struct machine *machine, uint64_t number)
{
    set_saved(machine, number,
              number == DWARF_FP ? machine->initial.fp_at : machine->initial.return_at);
}

static void set_base(struct machine *machine, int64_t number)
{
    machine->row.kind = number == DWARF_SP   ? RULE_FROM_SP
                        : number == DWARF_FP ? RULE_FROM_FP
                                             : RULE_END;
}

/* Of all expressions, only that of a function which realigns its stack is understood. */
static void define_by_expression(struct machine *machine)
{
    int64_t length = take_leb(machine, false);
    const uint8_t *end = machine->next + length;
    machine->row.kind = RULE_END;
    if (length >= 3 && *machine->next++ == OP_FP_PLUS) {
        machine->row.cfa_offset = take_leb(machine, true);
        if (machine->next == end - 1 && *machine->next == OP_DEREFERENCE)
            machine->row.kind = RULE_REALIGNED;
    }
    machine->next = end;
}

static bool describe_register(struct machine *machine, uint8_t code)
{
    uint64_t number = (uint64_t)take_leb(machine, false);
    int64_t operand = code == RESTORE_EXTENDED || code == UNDEFINED || code == SAME_VALUE
                          ? 0
                          : take_leb(machine, code == OFFSET_EXTENDED_SIGNED);
    if (code == EXPRESSION || code == VALUE_EXPRESSION)
        machine->next += operand;
    if (code == RESTORE_EXTENDED)
        restore(machine, number);
    else if (code == OFFSET_EXTENDED || code == OFFSET_EXTENDED_SIGNED)
        set_saved(machine, number, operand * machine->data_factor);
    else
        set_saved(machine, number, code == SAME_VALUE ? 0 : LOST);
    return true;
}

/* Returns false for an operation that is not understood. */
static bool step(struct machine *machine)
{
    uint8_t code = *machine->next++, low = code & LOW_BITS;
    switch (code > LOW_BITS ? code - low : code) {
    case ADVANCE:
        machine->address += low * machine->code_factor;
        return true;
    case ADVANCE_1:
    case ADVANCE_2:
    case ADVANCE_4:
        machine->address += take_bytes(machine, 1U << (code - ADVANCE_1)) * machine->code_factor;
        return true;
    case OFFSET:
        set_saved(machine, low, take_leb(machine, false) * machine->data_factor);
        return true;
    case RESTORE:
        restore(machine, low);
        return true;
    case OFFSET_EXTENDED:
    case OFFSET_EXTENDED_SIGNED:
    case RESTORE_EXTENDED:
    case UNDEFINED:
    case SAME_VALUE:
    case REGISTER:
    case EXPRESSION:
    case VALUE_EXPRESSION:
        return describe_register(machine, code);
    case REMEMBER_STATE:
        if (machine->depth == MOST_REMEMBERED)
            return false;
        machine->remembered[machine->depth++] = machine->row;
        return true;
    case RESTORE_STATE:
        if (!machine->depth)
            return false;
        machine->row = machine->remembered[--machine->depth];
        return true;
    case DEFINE_CFA:
        set_base(machine, take_leb(machine, false));
        __attribute__((fallthrough));
    case DEFINE_CFA_OFFSET:
        machine->row.cfa_offset = take_leb(machine, false);
        return true;
    case DEFINE_CFA_SIGNED:
        set_base(machine, take_leb(machine, false));
        __attribute__((fallthrough));
    case DEFINE_CFA_OFFSET_SIGNED:
        machine->row.cfa_offset = take_leb(machine, true) * machine->data_factor;
        return true;
    case DEFINE_CFA_REGISTER:
        set_base(machine, take_leb(machine, false));
        return true;
    case DEFINE_CFA_EXPRESSION:
        define_by_expression(machine);
        return true;
    case ARGUMENTS_SIZE:
        take_leb(machine, false);
        return true;
    default:
        return code == NOP || code == TOGGLE_SIGNING;
    }
}

static bool run(struct machine *machine, const uint8_t *end, uintptr_t address)
{
    while (machine->next < end && machine->address <= address)
        if (!step(machine))
            return false;
    return true;
}

/* Reads the part that functions share. Returns the encoding of their addresses, or -1. */
static int read_common(struct machine *machine)
{
    uint64_t length = take_bytes(machine, 4);
    const uint8_t *end = machine->next + length;
    machine->next += 4 + 1; /* an identifier and a version */
    const char *letters = (const char *)machine->next;
    machine->next += strlen(letters) + 1;
    machine->code_factor = (uint64_t)take_leb(machine, false);
    machine->data_factor = take_leb(machine, true);
    machine->return_register = (uint64_t)take_leb(machine, false);
    if (*letters != 'z')
        return -1;

    int64_t extra = take_leb(machine, false);
    const uint8_t *operations = machine->next + extra;
    int encoding = 0;
    while (*++letters) {
        uint8_t byte = strchr("RPL", *letters) ? *machine->next++ : 0;
        if (*letters == 'R')
            encoding = byte;
        if (*letters == 'P')
            take_encoded(machine, byte);
    }
    machine->next = operations;
    bool understood = run(machine, end, UINTPTR_MAX);
    machine->initial = machine->row;
    return understood ? encoding : -1;
}

struct table {
    uint8_t encodings[4];
    int32_t section;
    uint32_t count;
    struct entry {
        int32_t code, description; /* from the start of the table */
    } entries[];
};

static const struct entry *entry_before(const struct table *table, uintptr_t address)
{
    static const uint8_t what_linkers_write[] = {1, 0x1b, 0x03, 0x3b};
    if (!table || memcmp(table->encodings, what_linkers_write, sizeof what_linkers_write) != 0)
        return NULL;
    size_t low = 0;
    for (size_t high = table->count; low < high;) {
        size_t middle = (low + high) / 2;
        if ((uintptr_t)table + (uintptr_t)table->entries[middle].code <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? &table->entries[low - 1] : NULL;
}

bool frame_rules_are_shared(const uint8_t *table, uintptr_t one, uintptr_t other)
{
    return entry_before((const struct table *)table, one) ==
           entry_before((const struct table *)table, other);
}

static struct rule packed(struct row row)
{
    const int64_t word = sizeof(uintptr_t);
    struct rule rule = {row.cfa_offset, row.fp_at / word, row.return_at / word, row.kind};
    bool fits = rule.cfa_offset == row.cfa_offset && rule.return_at * word == row.return_at;
    return fits ? rule : (struct rule){0};
}

struct rule frame_rule_at(const uint8_t *table, uintptr_t address)
{
    const struct entry *entry = entry_before((const struct table *)table, address);
    if (!entry)
        return (struct rule){0};
    struct machine machine = {.next = table + entry->description};
    uint64_t length = take_bytes(&machine, 4);
    const uint8_t *body = machine.next;
    machine.next = body - take_bytes(&machine, 4);
    int encoding = length == UINT32_MAX ? -1 : read_common(&machine);
    if (encoding < 0)
        return (struct rule){0};

    machine.next = body + 4;
    machine.address = (uintptr_t)(table + entry->code);
    take_encoded(&machine, (uint8_t)encoding);
    bool covered = address - machine.address < take_encoded(&machine, (uint8_t)encoding);
    int64_t extra = take_leb(&machine, false);
    machine.next += extra;
    return covered && run(&machine, body + length, address) ? packed(machine.row)
                                                            : (struct rule){0};
}
