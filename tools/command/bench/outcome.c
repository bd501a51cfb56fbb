#include "outcome.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/support.h"
#include "format/json.h"
#include "format/summary.h"

static const struct {
    const char *key, *label;
    struct amount (*in_units)(uint64_t);
} measures[MEASURE_COUNT] = {
    [WALL_US] = {"wall_us", "time", amount_of_time},
    [CPU_US] = {"cpu_us", "CPU time", amount_of_time},
    [PEAK_BYTES] = {"peak_bytes", "peak memory", amount_of_bytes},
};

static const char *const side_keys[SIDE_COUNT] = {"without", "with"};

struct spread {
    double median, least, greatest;
    double low, high; /* the median's 95% confidence interval; NAN for too few rounds */
};

static int by_size(const void *a, const void *b)
{
    return COMPARE(*(const double *)a, *(const double *)b);
}

/* How many values the interval leaves out at each end. Each value falls below the true median
 * with even odds, so this assumes nothing of how they are distributed. */
static size_t outside_interval(size_t count)
{
    long double exactly = 1, at_most = 0;
    for (size_t i = 0; i < count; i++)
        exactly /= 2;
    size_t below = 0;
    for (; (at_most += exactly) <= 0.025L; below++)
        exactly = exactly * (long double)(count - below) / (long double)(below + 1);
    return below - 1;
}

/* Of one side's amounts or, for SIDE_COUNT, of the ratios within each round. */
static struct spread spread_of(const struct outcome *outcome, enum measure measure, enum side side)
{
    SCOPED double *values = NULL;
    size_t count = 0;
    for (size_t i = 0; i < outcome->count; i++) {
        const struct round *round = &outcome->rounds[i];
        double without = (double)round->amounts[WITHOUT][measure];
        if (side != SIDE_COUNT)
            *ARRAY_APPEND(values, count) = (double)round->amounts[side][measure];
        else if (without > 0)
            *ARRAY_APPEND(values, count) = (double)round->amounts[WITH][measure] / without;
    }
    if (!count)
        return (struct spread){NAN, NAN, NAN, NAN, NAN};
    qsort(values, count, sizeof *values, by_size);
    struct spread spread = {(values[count / 2] + values[(count - 1) / 2]) / 2, values[0],
                            values[count - 1], NAN, NAN};
    if (count >= ROUNDS_FOR_INTERVAL) {
        spread.low = values[outside_interval(count)];
        spread.high = values[count - 1 - outside_interval(count)];
    }
    return spread;
}

static void print_range(double low, double high, const char *after)
{
    SCOPED char *text = isnan(low) ? text_format("-") : text_format("%.2f to %.2f", low, high);
    printf("%15s%s", text, after);
}

static void print_conclusion(const struct outcome *outcome)
{
    struct spread time = spread_of(outcome, WALL_US, SIDE_COUNT);
    if (isnan(time.low))
        printf("It takes %d rounds to tell a difference from noise.\n", ROUNDS_FOR_INTERVAL);
    else if (time.low <= 1 && time.high >= 1)
        puts("The difference in time is within the noise; more --rounds would narrow it.");
    else
        printf("With markus it takes %s %s time.\n",
               amount_of_share((uint64_t)(fabs(time.median - 1) * 1e6), 1000000).text,
               time.median > 1 ? "more" : "less");
    if (outcome->audits)
        printf("A run has about %" PRIu64 " audit%s.\n", outcome->audits,
               outcome->audits > 1 ? "s" : "");
    else
        puts("No audit ran, so this is the cost of the allocator alone.");
}

void outcome_print_text(const struct outcome *outcome)
{
    printf("Medians of %zu round%s:\n%-12s%11s%11s%8s%15s%15s\n", outcome->count,
           outcome->count > 1 ? "s" : "", "", "without", "with", "ratio", "95% interval",
           "all rounds");
    for (enum measure measure = 0; measure < MEASURE_COUNT; measure++) {
        printf("%-12s", measures[measure].label);
        for (enum side side = 0; side < SIDE_COUNT; side++) {
            uint64_t median = (uint64_t)spread_of(outcome, measure, side).median;
            printf("%11s", measures[measure].in_units(median).text);
        }
        struct spread ratio = spread_of(outcome, measure, SIDE_COUNT);
        printf("%8.2f", ratio.median);
        print_range(ratio.low, ratio.high, "");
        print_range(ratio.least, ratio.greatest, "\n");
    }
    putchar('\n');
    print_conclusion(outcome);
}

void outcome_print_json(const struct outcome *outcome)
{
    struct json json = json_begin(WRITER_TO(stdout), JSON_INDENTED);
    json_texts(&json, "command", (const char *const *)outcome->command, SIZE_MAX);
    json_number(&json, "rounds", outcome->count);
    json_number(&json, "audits", outcome->audits);
    for (enum measure measure = 0; measure < MEASURE_COUNT; measure++) {
        struct spread ratio = spread_of(outcome, measure, SIDE_COUNT);
        json_open(&json, measures[measure].key, '{');
        json_real(&json, "ratio", ratio.median);
        json_real(&json, "low", ratio.low);
        json_real(&json, "high", ratio.high);
        json_real(&json, "least", ratio.least);
        json_real(&json, "greatest", ratio.greatest);
        for (enum side side = 0; side < SIDE_COUNT; side++) {
            json_open(&json, side_keys[side], '[');
            for (size_t i = 0; i < outcome->count; i++)
                json_number(&json, NULL, outcome->rounds[i].amounts[side][measure]);
            json_close(&json, ']');
        }
        json_close(&json, '}');
    }
    json_end(&json);
}
