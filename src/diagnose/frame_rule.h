/* Reads from a module's .eh_frame how to get from one frame to its caller's. GCC's unwinder may
 * allocate and lock, and takes a hundred times as long as following a rule that has been kept. */
#ifndef MARKUS_DIAGNOSE_FRAME_RULE_H
#define MARKUS_DIAGNOSE_FRAME_RULE_H

#include "base/base.h"

/* How to find the CFA, which is the caller's stack pointer. */
enum rule_kind {
    RULE_END,       /* there is no caller, or no telling */
    RULE_FROM_SP,   /* sp + cfa_offset */
    RULE_FROM_FP,   /* fp + cfa_offset */
    RULE_REALIGNED, /* the word at fp + cfa_offset; the caller's fp is the word at fp */
    RULE_SIGNAL,    /* the kernel has left a context on the stack */
};

/* The other two say how many words from the CFA a register is saved, or 0 if it is not. */
struct rule {
    int64_t cfa_offset : 24, fp_at : 18, return_at : 18;
    uint64_t kind : 4;
};

/* `table` is the .eh_frame_hdr of the module in which the instruction at `address` lies. */
struct rule frame_rule_at(const uint8_t *table, uintptr_t address);

/* Whether the table has one entry for both addresses, as it has for each function. */
bool frame_rules_are_shared(const uint8_t *table, uintptr_t one, uintptr_t other);

#endif
