/* Linked into a variant of the library, in the way of every system call that it makes.
 *
 * FAULTS="NUMBER ERRNO ONE_IN SPARED ..." makes call NUMBER fail with ERRNO once in ONE_IN times,
 * after its first SPARED uses. At exit, says how often the first rule applied. For a process that
 * will not exit, the folder FAULT_MARK is made when it first does. */
#include "base/sys.h"

#include <linux/futex.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_RULES = 4 };

static struct rule {
    long number, error, one_in, spared;
    _Atomic long uses, failures;
} rules[MOST_RULES];

/* The first call comes before there is a second thread. */
static void read_rules(void)
{
    static bool done;
    if (done)
        return;
    done = true;
    char *text = getenv("FAULTS");
    for (struct rule *rule = rules; text && *text && rule < rules + MOST_RULES; rule++) {
        long *fields[] = {&rule->number, &rule->error, &rule->one_in, &rule->spared};
        for (size_t i = 0; i < COUNT(fields); i++)
            *fields[i] = strtol(text, &text, 10);
    }
}

/* Scattered, so that it cannot fall into step with a loop. The first chance is always taken. */
static bool is_due(struct rule *rule)
{
    long chance = rule->uses++ - rule->spared;
    uint64_t mixed = (uint64_t)chance * 0x9e3779b97f4a7c15U;
    mixed = (mixed ^ mixed >> 31) * 0xbf58476d1ce4e5b9U;
    return chance >= 0 && (mixed >> 32) % (uint64_t)rule->one_in == 0;
}

long faulty_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    read_rules();
    for (struct rule *rule = rules; rule < rules + MOST_RULES && rule->error; rule++) {
        if (rule->number != number || !is_due(rule))
            continue;
        if (!rule->failures++ && rule == rules && getenv("FAULT_MARK"))
            arch_syscall(SYS_mkdirat, AT_FDCWD, (long)getenv("FAULT_MARK"), 0700, 0, 0, 0);
        /* Linux gives a descriptor up whatever close answers, and never loses a wake-up. */
        if (number == SYS_close || (number == SYS_futex && b == FUTEX_WAKE_PRIVATE))
            arch_syscall(number, a, b, c, d, e, f);
        return -rule->error;
    }
    return arch_syscall(number, a, b, c, d, e, f);
}

/* After the library's own reports. */
__attribute__((destructor(100))) static void report_failures(void)
{
    dprintf(2, "faults injected: %ld\n", rules[0].failures);
}
