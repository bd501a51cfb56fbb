/* markus stats: shows what the library is doing in running processes. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "commands.h"
#include "facts.h"
#include "format/summary.h"
#include "json.h"
#include "process.h"
#include "support.h"

enum { STATUS_UNPROTECTED = 1, STATUS_UNKNOWN = 2, ROWS_PER_HEADING = 24 };

struct reading {
    struct process process;
    struct inspection inspection;
    struct facts facts;
    struct summary now, before;
};

struct readings {
    struct reading *each;
    size_t count;
};

static void print_help(void)
{
    puts("Usage: markus stats [--watch[=SECONDS]] [--json] PID|NAME...\n"
         "Show the memory, audits, pauses and options of running processes. They need no\n"
         "special option and are not stopped, but you must be allowed to read their memory.\n\n"
         "  --watch[=SECONDS]  add a line every second, or so often, until they end\n"
         "  --json             write JSON; with --watch, one object on each line\n\n"
         "The exit status is 0, or 1 if a process is not protected, or 2 on an error.");
}

/* Returns 0, or what facts_read does. */
static int take(struct reading *reading)
{
    facts_free(&reading->facts);
    reading->inspection = process_inspect(reading->process.pid);
    if (reading->inspection.protection == CANNOT_INSPECT)
        return reading->inspection.error;
    if (reading->inspection.protection == NO_MEMORY_MAP)
        return ESRCH;
    if (reading->inspection.protection > AUDITS_FAILING)
        return ENOTSUP;
    int error = facts_read(&reading->inspection, &reading->facts);
    reading->before = reading->now;
    reading->now.elapsed_us = reading->facts.elapsed_ns / 1000;
#define COPY(name, meaning) reading->now.stats.name = facts_statistic(&reading->facts, #name);
    MARKUS_STATS(COPY)
#undef COPY
    /* After exec, the library starts from nothing. */
    if (reading->now.elapsed_us < reading->before.elapsed_us ||
        reading->now.stats.bytes_freed < reading->before.stats.bytes_freed)
        reading->before = (struct summary){0};
    char *path =
        text_format("/proc/%d/task/%d/status", reading->inspection.pid, reading->inspection.thread);
    char *status = file_read(path);
    summary_read_memory(&reading->now, status ? status : "");
    free(status);
    free(path);
    return error;
}

static const char *refusal_in_words(const struct reading *reading, int error)
{
    switch (error) {
    case ENOTSUP:
        return "is not protected by markus; see 'markus check'";
    case ESRCH:
        return "has ended, or is part of the kernel";
    case ENODATA:
    case EPROTO:
        return "runs a version of the library that this command cannot read; restart it";
    default:
        return reading->inspection.protection == CANNOT_INSPECT
                   ? "is closed to you; try as its owner, or as root"
                   : "does not let you read its memory, as where kernel.yama.ptrace_scope is set; "
                     "try as root";
    }
}

/* Returns the exit status that this process calls for. */
static int add_process(struct readings *readings, struct process process)
{
    for (size_t i = 0; i < readings->count; i++)
        if (readings->each[i].process.pid == process.pid)
            return 0;
    struct reading reading = {.process = process};
    int error = take(&reading);
    if (!error) {
        *ARRAY_APPEND(readings->each, readings->count) = reading;
        return 0;
    }
    fprintf(stderr, "markus: process %d (%s) %s\n", process.pid, text_make_printable(process.name),
            refusal_in_words(&reading, error));
    return error == ENOTSUP ? STATUS_UNPROTECTED : STATUS_UNKNOWN;
}

static void print_line(const char *label, const char *text)
{
    char *line = text_format("  %-11s %s", label, text);
    puts(text_make_printable(line));
    free(line);
}

static void print_text(const struct reading *reading)
{
    const struct facts *facts = &reading->facts;
    struct process process = reading->process;
    char *flags = facts_flags_in_words(reading->inspection.flags);
    printf("%s (pid %d) has been protected for %s%s%s%s\n", text_make_printable(process.name),
           process.pid, amount_of_time(reading->now.elapsed_us).text, *flags ? ": " : "", flags,
           reading->inspection.protection == AUDITS_FAILING ? "; its audits keep failing" : "");
    free(flags);

    char text[SUMMARY_BYTES];
    summary_write(&reading->now, text);
    fputs(text, stdout);

    char *options = NULL;
    for (size_t i = 0; i < facts->option_count; i++)
        if (!facts->options[i].is_default)
            text_append(&options, "%s%s=%s", options ? "," : "", facts->options[i].name,
                        facts->options[i].value);
    print_line("options", options ? options : "the defaults");
    free(options);
    for (size_t i = 0; i < facts->text_count; i++)
        print_line(facts_label(facts->texts[i].name), facts->texts[i].value);
}

/* Amounts are as they stand; counts and shares are since the row before, or the start. */
static void print_row(const struct reading *reading)
{
#define ROW "%7s %10s %10s %10s %10s %7s %8s %7s %9s\n"
    static unsigned rows;
    if (rows++ % ROWS_PER_HEADING == 0)
        printf(ROW, "PID", "RESIDENT", "LIVE", "QUARANTINE", "FREED/S", "AUDITS", "AUDITING",
               "PAUSED", "LONGEST");
    const struct markus_stats *now = &reading->now.stats, *before = &reading->before.stats;
    uint64_t us = reading->now.elapsed_us - reading->before.elapsed_us;
    double freed = (double)(now->bytes_freed - before->bytes_freed);
    char *pid = text_format("%d", reading->process.pid);
    char *audits = text_format("%" PRIu64, now->audits - before->audits);
    printf(ROW, pid, amount_of_bytes(reading->now.resident_bytes).text,
           amount_of_bytes(now->bytes_live).text, amount_of_bytes(now->bytes_quarantined).text,
           amount_of_bytes(us ? (uint64_t)(freed * 1e6 / (double)us) : 0).text, audits,
           amount_of_share(now->audit_us - before->audit_us, us).text,
           amount_of_share(now->pause_total_us - before->pause_total_us, us).text,
           amount_of_time(now->pause_max_us).text);
    free(pid);
    free(audits);
#undef ROW
}

static void write_process(struct json *json, const struct reading *reading)
{
    const struct facts *facts = &reading->facts;
    const struct summary *now = &reading->now;
    json_open(json, NULL, '{');
    json_number(json, "pid", (uint64_t)reading->process.pid);
    json_text(json, "name", reading->process.name);
    json_bool(json, "audits_failing", reading->inspection.protection == AUDITS_FAILING);
    facts_write_json(json, reading->inspection.flags, facts);
    json_number(json, "elapsed_us", now->elapsed_us);
    json_number(json, "bytes_resident", now->resident_bytes);
    json_number(json, "bytes_resident_peak", now->peak_bytes);
    json_real(json, "audit_share", (double)now->stats.audit_us / (double)now->elapsed_us);
    json_real(json, "pause_share", (double)now->stats.pause_total_us / (double)now->elapsed_us);
    for (size_t i = 0; i < facts->statistic_count; i++)
        json_number(json, facts->statistics[i].name, facts->statistics[i].value);
    json_open(json, "options", '{');
    for (size_t i = 0; i < facts->option_count; i++)
        json_text(json, facts->options[i].name, facts->options[i].value);
    json_close(json, '}');
    json_close(json, '}');
}

static void print_all(const struct readings *readings, bool as_json, bool watching)
{
    if (as_json) {
        struct json json = watching ? json_begin_line(stdout) : json_begin(stdout);
        json_open(&json, "processes", '[');
        for (size_t i = 0; i < readings->count; i++)
            write_process(&json, &readings->each[i]);
        json_close(&json, ']');
        json_end(&json);
        return;
    }
    for (size_t i = 0; i < readings->count; i++) {
        if (i && !watching)
            putchar('\n');
        (watching ? print_row : print_text)(&readings->each[i]);
    }
}

/* Takes each reading again, and drops those that can no longer be taken. */
static void refresh(struct readings *readings)
{
    size_t kept = 0;
    for (size_t i = 0; i < readings->count; i++) {
        struct reading *reading = &readings->each[i];
        int error = take(reading);
        if (!error)
            readings->each[kept++] = *reading;
        else
            fprintf(stderr, "markus: process %d %s\n", reading->process.pid,
                    error == ESRCH ? "has ended" : refusal_in_words(reading, error));
    }
    readings->count = kept;
}

static struct timespec interval_or_fail(const char *text)
{
    char *end;
    double seconds = strtod(text, &end);
    if (end == text || (*end && strcmp(end, "s") != 0) || !(seconds >= 0.01 && seconds <= 86400))
        fail("bad value '%s' for --watch: expected seconds, from 0.01 to 86400", text);
    time_t whole = (time_t)seconds;
    return (struct timespec){whole, (long)((seconds - (double)whole) * 1e9)};
}

int command_stats(char **arguments)
{
    bool json = false, watching = false, named = false;
    struct timespec interval = {.tv_sec = 1};
    for (char **argument = arguments; *argument; argument++) {
        if (strcmp(*argument, "--json") == 0) {
            json = true;
        } else if (strcmp(*argument, "--watch") == 0) {
            watching = true;
        } else if (text_starts_with(*argument, "--watch=")) {
            watching = true;
            interval = interval_or_fail(flag_value(&argument, "--watch"));
        } else if (**argument == '-') {
            flag_fallback(*argument, "markus stats", print_help);
        } else {
            named = true;
        }
    }
    if (!named)
        fail("no process id or name given; 'markus check --all' lists them");

    struct readings readings = {0};
    int status = 0;
    for (; *arguments; arguments++) {
        size_t count = 0;
        struct process *chosen = **arguments == '-' ? NULL : process_choose(*arguments, &count);
        for (size_t i = 0; i < count; i++) {
            int own = add_process(&readings, chosen[i]);
            status = own > status ? own : status;
        }
        free(chosen);
    }

    while (readings.count) {
        print_all(&readings, json, watching);
        if (!watching || fflush(stdout) != 0)
            break;
        nanosleep(&interval, NULL);
        refresh(&readings);
    }
    for (size_t i = 0; i < readings.count; i++)
        facts_free(&readings.each[i].facts);
    free(readings.each);
    return status;
}
