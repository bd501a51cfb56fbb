/* What a benchmark found, and how it is shown. */
#ifndef MARKUS_COMMAND_OUTCOME_H
#define MARKUS_COMMAND_OUTCOME_H

#include <stdbool.h>
#include <stddef.h>

#include "trial.h"

enum side { WITHOUT, WITH, SIDE_COUNT };

/* Fewer rounds than this cannot bound a median with 95% confidence. */
enum { ROUNDS_FOR_INTERVAL = 6 };

struct round {
    uint64_t amounts[SIDE_COUNT][MEASURE_COUNT];
};

struct outcome {
    char **command;
    struct round *rounds;
    size_t count;
    uint64_t audits; /* in the warm-up, over all processes */
};

/* There must be a round at least. */
void outcome_print_text(const struct outcome *outcome);
void outcome_print_json(const struct outcome *outcome);

#endif
