/* What to make of a signal that is about to end the program, or to reach its SIGSEGV handler. */
#ifndef MARKUS_DIAGNOSE_CRASH_H
#define MARKUS_DIAGNOSE_CRASH_H

#include "base/arch.h"

enum signal_fate {
    SIGNAL_PASSES, /* it takes its usual course */
    SIGNAL_KILLS,  /* whatever handler the program has */
    SIGNAL_OVER,   /* the program goes on as if there had been none */
};

/* Reports a SIGSEGV from the kernel, if the heap explains it. */
enum signal_fate crash_explain(const siginfo_t *info, const ucontext_t *context, bool handled);

/* Leaves the records that the options ask for. */
enum signal_fate crash_record(const siginfo_t *info, const ucontext_t *context);

#endif
