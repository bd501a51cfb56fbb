/* For a file of several cases: supplies main, which runs the one that its argument names.
 * tests/harness/catalog.py finds the cases by reading the source, so each CASE starts a line. */
#ifndef TABLE_H
#define TABLE_H

#include "case.h"

static struct test_case {
    const char *name;
    void (*body)(void);
    struct test_case *next;
} * all_cases;

/* What followed the case's name on the command line, or NULL. */
static const char *case_argument;

#define CASE(name)                                                  \
    static void case_##name(void);                                  \
    __attribute__((constructor)) static void register_##name(void)  \
    {                                                               \
        static struct test_case entry = {#name, case_##name, NULL}; \
        entry.next = all_cases;                                     \
        all_cases = &entry;                                         \
    }                                                               \
    static void case_##name(void)

/* A case that the test runs with these MARKUS_OPTIONS on top of its own. */
#define CASE_WITH(name, options) CASE(name)

int main(int argc, char **argv)
{
    for (struct test_case *entry = all_cases; entry; entry = entry->next) {
        if (argc == 1) {
            puts(entry->name);
        } else if (strcmp(argv[1], entry->name) == 0) {
            case_argument = argv[2];
            entry->body();
            return 0;
        }
    }
    check(argc == 1, "there is no case named %s", argv[1]);
    return 0;
}

#endif
