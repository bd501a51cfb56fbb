/* markus stats: shows what the library is doing in running processes. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

#include "bulletin.h"
#include "commands.h"
#include "common/support.h"
#include "format/json.h"
#include "format/summary.h"
#include "process.h"

enum { STATUS_UNPROTECTED = 1, STATUS_UNKNOWN = 2, ROWS_PER_HEADING = 24 };

struct reading {
    struct process process;
    struct inspection inspection;
    struct bulletin bulletin;
    struct summary now, before;
};

struct readings {
    struct reading *each;
    size_t count;
    char **names;       /* the arguments */
    bool with_children; /* and their descendants */
    int status;         /* the worst that a process has called for */
};

static void print_help(void)
{
    puts("Usage: markus stats [--watch[=SECONDS]] [--children] [--json] PID|NAME...\n"
         "Show the memory, audits, pauses and options of running processes. They need no\n"
         "special option and are not stopped, but you must be allowed to read their memory.\n"
         "Several processes get a total.\n\n"
         "  --children         include their descendants\n"
         "  --watch[=SECONDS]  add a line every second, or so often, until they end\n"
         "  --json             write JSON; with --watch, one object on each line\n\n"
         "The exit status is 0, or 1 if a process is not protected, or 2 on an error.");
}

static char *read_proc_file(const struct reading *reading, const char *name)
{
    char *text = file_read_at("/proc/%d/task/%d/%s", reading->inspection.pid,
                              reading->inspection.thread, name);
    return text ? text : text_format("%s", "");
}

static void take_memory(struct reading *reading)
{
    const struct entry *debug = entries_find(&reading->bulletin.options, "debug");
    SCOPED char *status = read_proc_file(reading, "status");
    summary_read_memory(&reading->now, status);
    if ((reading->now.debugging = debug && !debug->is_default)) {
        SCOPED char *rollup = read_proc_file(reading, "smaps_rollup");
        summary_count_views_once(&reading->now, rollup);
    }
}

/* Returns 0, or what bulletin_read does. */
static int take(struct reading *reading)
{
    bulletin_free(&reading->bulletin);
    reading->inspection = process_inspect(reading->process.pid);
    if (reading->inspection.protection == CANNOT_INSPECT)
        return reading->inspection.error;
    if (reading->inspection.protection == NO_MEMORY_MAP)
        return ESRCH;
    if (reading->inspection.protection > AUDITS_FAILING)
        return ENOTSUP;
    int error = bulletin_read(&reading->inspection, &reading->bulletin);
    reading->before = reading->now;
    reading->now.elapsed_us = reading->bulletin.elapsed_ns / 1000;
#define COPY(name, meaning) reading->now.stats.name = bulletin_statistic(&reading->bulletin, #name);
    MARKUS_STATS(COPY)
#undef COPY
    /* After exec, the library starts from nothing. */
    if (reading->now.elapsed_us < reading->before.elapsed_us ||
        reading->now.stats.bytes_freed < reading->before.stats.bytes_freed)
        reading->before = (struct summary){0};
    take_memory(reading);
    process_read(reading->process.pid, &reading->process); /* it may have a new name */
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

static void add_process(struct readings *readings, struct process process, bool quietly)
{
    for (size_t i = 0; i < readings->count; i++)
        if (readings->each[i].process.pid == process.pid)
            return;
    struct reading reading = {.process = process};
    int error = take(&reading);
    if (!error)
        *ARRAY_APPEND(readings->each, readings->count) = reading;
    if (!error || quietly)
        return;
    fprintf(stderr, "markus: process %d (%s) %s\n", process.pid, text_make_printable(process.name),
            refusal_in_words(&reading, error));
    readings->status =
        MAX(readings->status, error == ENOTSUP ? STATUS_UNPROTECTED : STATUS_UNKNOWN);
}

static bool is_wanted(const struct readings *readings, const struct process *process, bool by_name)
{
    for (char **name = readings->names; by_name && *name; name++)
        if (**name != '-' && process_is_named(process, *name))
            return true;
    for (size_t i = 0; readings->with_children && i < readings->count; i++)
        if (process_descends_from(*process, readings->each[i].process.pid))
            return true;
    return false;
}

/* Adds the descendants, if they are wanted; and, when it is called `again`, what has come to have
 * one of the names. Only the first call speaks of those that cannot be read. */
static void add_relatives(struct readings *readings, bool again)
{
    size_t count;
    SCOPED struct process *all = process_list(&count);
    for (size_t i = 0; i < count; i++)
        if (all[i].pid != getpid() && is_wanted(readings, &all[i], again))
            add_process(readings, all[i], again);
}

static void print_line(const char *label, const char *text)
{
    SCOPED char *line = text_format("  %-11s %s", label, text);
    puts(text_make_printable(line));
}

static void print_text(const struct reading *reading)
{
    const struct bulletin *bulletin = &reading->bulletin;
    struct process process = reading->process;
    SCOPED char *flags = bulletin_flags_in_words(reading->inspection.flags);
    printf("%s (pid %d) has been protected for %s%s%s%s\n", text_make_printable(process.name),
           process.pid, amount_of_time(reading->now.elapsed_us).text, *flags ? ": " : "", flags,
           reading->inspection.protection == AUDITS_FAILING ? "; its audits keep failing" : "");

    char text[SUMMARY_BYTES];
    summary_write(&reading->now, text);
    fputs(text, stdout);

    SCOPED char *options = NULL;
    for_each_entry (option, &bulletin->options)
        if (!option->is_default)
            text_append(&options, "%s%s=%s", options ? "," : "", option->name, option->text);
    print_line("options", options ? options : "the defaults");
    for_each_entry (entry, &bulletin->texts)
        print_line(entry->name, entry->text);
}

/* What can be added up over processes. Amounts are as they stand; the rest is since the row before,
 * or the start. */
struct row {
    uint64_t resident, live, quarantined, audits, longest_us;
    double freed_per_s, auditing, paused;
};

static struct row row_of(const struct reading *readings, size_t count)
{
    struct row row = {0};
    for (const struct reading *reading = readings; reading < readings + count; reading++) {
        const struct markus_stats *now = &reading->now.stats, *before = &reading->before.stats;
        double us = (double)(reading->now.elapsed_us - reading->before.elapsed_us) + 1;
        row.resident += reading->now.resident_bytes;
        row.live += now->bytes_live;
        row.quarantined += now->bytes_quarantined;
        row.audits += now->audits - before->audits;
        row.longest_us = MAX(row.longest_us, now->pause_max_us);
        row.freed_per_s += (double)(now->bytes_freed - before->bytes_freed) * 1e6 / us;
        row.auditing += (double)(now->audit_us - before->audit_us) / us;
        row.paused += (double)(now->pause_total_us - before->pause_total_us) / us;
    }
    return row;
}

static struct amount amount_of_fraction(double fraction)
{
    enum { MILLION = 1000000 };
    return amount_of_share((uint64_t)(fraction * MILLION), MILLION);
}

static void print_row(const char *pid, struct row row, const char *name)
{
#define ROW "%7s %10s %10s %10s %10s %7s %8s %7s %9s  %s\n"
    static unsigned rows;
    if (rows++ % ROWS_PER_HEADING == 0)
        printf(ROW, "PID", "RESIDENT", "LIVE", "QUARANTINE", "FREED/S", "AUDITS", "AUDITING",
               "PAUSED", "LONGEST", "NAME");
    SCOPED char *audits = text_format("%" PRIu64, row.audits);
    printf(ROW, pid, amount_of_bytes(row.resident).text, amount_of_bytes(row.live).text,
           amount_of_bytes(row.quarantined).text, amount_of_bytes((uint64_t)row.freed_per_s).text,
           audits, amount_of_fraction(row.auditing).text, amount_of_fraction(row.paused).text,
           amount_of_time(row.longest_us).text, name);
#undef ROW
}

static void print_rows(const struct readings *readings)
{
    for (size_t i = 0; i < readings->count; i++) {
        struct process process = readings->each[i].process;
        SCOPED char *pid = text_format("%d", process.pid);
        print_row(pid, row_of(&readings->each[i], 1), text_make_printable(process.name));
    }
    SCOPED char *name = text_format("%zu processes", readings->count);
    if (readings->count > 1)
        print_row("total", row_of(readings->each, readings->count), name);
}

/* Of what the processes have done in the past, a forked child would count its parent's again. */
static void print_total(const struct readings *readings)
{
    struct row total = row_of(readings->each, readings->count);
    printf("\nthe total of %zu processes\n", readings->count);
    printf("  memory      %s resident now, with shared pages counted in each\n",
           amount_of_bytes(total.resident).text);
    print_line("live", amount_of_bytes(total.live).text);
    print_line("quarantine", amount_of_bytes(total.quarantined).text);
    if (total.longest_us)
        printf("  pauses      the longest %s\n", amount_of_time(total.longest_us).text);
}

static void write_total(struct json *json, const struct readings *readings)
{
    struct row total = row_of(readings->each, readings->count);
    json_open(json, "total", '{');
    json_number(json, "processes", readings->count);
    json_number(json, "bytes_resident", total.resident);
    json_number(json, "bytes_live", total.live);
    json_number(json, "bytes_quarantined", total.quarantined);
    json_number(json, "pause_max_us", total.longest_us);
    json_close(json, '}');
}

static void write_process(struct json *json, const struct reading *reading)
{
    const struct bulletin *bulletin = &reading->bulletin;
    const struct summary *now = &reading->now;
    json_open(json, NULL, '{');
    json_number(json, "pid", (uint64_t)reading->process.pid);
    json_text(json, "name", reading->process.name);
    json_bool(json, "audits_failing", reading->inspection.protection == AUDITS_FAILING);
    bulletin_write_json(json, reading->inspection.flags, bulletin);
    json_number(json, "elapsed_us", now->elapsed_us);
    json_number(json, "bytes_resident", now->resident_bytes);
    json_number(json, "bytes_resident_peak", now->peak_bytes);
    json_real(json, "audit_share", (double)now->stats.audit_us / (double)now->elapsed_us);
    json_real(json, "pause_share", (double)now->stats.pause_total_us / (double)now->elapsed_us);
    for_each_entry (statistic, &bulletin->statistics)
        json_number(json, statistic->name, statistic->number);
    entries_write_json(json, "options", &bulletin->options);
    json_close(json, '}');
}

static void print_all(const struct readings *readings, bool as_json, bool watching)
{
    if (as_json) {
        struct json json = json_begin(WRITER_TO(stdout), watching ? JSON_SPACED : JSON_INDENTED);
        json_open(&json, "processes", '[');
        for (size_t i = 0; i < readings->count; i++)
            write_process(&json, &readings->each[i]);
        json_close(&json, ']');
        write_total(&json, readings);
        json_end(&json);
    } else if (watching) {
        print_rows(readings);
    } else {
        for (size_t i = 0; i < readings->count; i++) {
            if (i)
                putchar('\n');
            print_text(&readings->each[i]);
        }
        if (readings->count > 1)
            print_total(readings);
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
    if (kept)
        add_relatives(readings, true);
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
    struct readings readings = {.names = arguments};
    struct timespec interval = {.tv_sec = 1};
    for (char **argument = arguments; *argument; argument++) {
        if (strcmp(*argument, "--json") == 0) {
            json = true;
        } else if (strcmp(*argument, "--children") == 0) {
            readings.with_children = true;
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

    for (; *arguments; arguments++) {
        size_t count = 0;
        SCOPED struct process *chosen =
            **arguments == '-' ? NULL : process_choose(*arguments, &count);
        for (size_t i = 0; i < count; i++)
            add_process(&readings, chosen[i], false);
    }
    if (readings.with_children)
        add_relatives(&readings, false);

    while (readings.count) {
        print_all(&readings, json, watching);
        if (!watching || fflush(stdout) != 0)
            break;
        nanosleep(&interval, NULL);
        refresh(&readings);
    }
    return readings.status;
}
