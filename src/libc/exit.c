#include "libc/exit.h"

#include "audit/audit.h"
#include "base/options.h"
#include "base/report.h"
#include "base/stats.h"
#include "base/sys.h"
#include "diagnose/diagnose.h"
#include "diagnose/identity.h"
#include "format/json.h"
#include "format/summary.h"
#include "harden/checks.h"
#include "heap/heap.h"
#include "os/bulletin.h"
#include "os/next.h"
#include "os/output.h"
#include "os/process.h"
#include "os/sandbox.h"
#include "os/work.h"
#include "process/startup.h"
#include "scan/scan.h"
#include "world/tracker.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { NAME_BYTES = 64 };

#define SETTING(field, meaning) " " #field "=%" PRIu64
#define MEMBER(field, meaning) json_number(&json, #field, stats.field);
#define VALUE(field, meaning) , stats.field
#define ROOM(field, meaning) ", \"" #field "\": 18446744073709551615"

/* For either form: every statistic at its greatest, and what surrounds them. */
enum { LINE_BYTES = sizeof(MARKUS_STATS(ROOM)) + NAME_BYTES + 256 };

static pid_t main_process; /* 0 if every process counts as that */

void gather_stats(struct markus_stats *stats)
{
    stats_copy(stats);
    if (!checks.debug) /* that heap keeps the counters itself */
        heap_describe(stats);
}

/* With anything that JSON would need escaped, or that might not be UTF-8, as '?'. */
static void copy_program_name(char name[static NAME_BYTES])
{
    snprintf(name, NAME_BYTES, "%s", identity_name());
    for (; *name; name++)
        if (*name < ' ' || *name > '~' || *name == '"' || *name == '\\')
            *name = '?';
}

static NOINLINE void print_line(const char *name)
{
    struct markus_stats stats;
    char text[LINE_BYTES];
    gather_stats(&stats);
    snprintf(text, sizeof text,
             "markus: %s (pid %d):" MARKUS_STATS(SETTING) " kernel=%s tracker=%s\n", name,
             sys_getpid() MARKUS_STATS(VALUE), scan_kernel_name(), tracker_name());
    report_text(text);
}

static NOINLINE void print_for_people(const char *name)
{
    struct summary summary = {.elapsed_us = bulletin_elapsed_ns() / NS_PER_US};
    char text[2 * SUMMARY_BYTES] = "";
    gather_stats(&summary.stats);
    if (!sandbox_is_brokered())
        sys_read_file("/proc/self/status", text, sizeof text);
    summary_read_memory(&summary, text);
    if ((summary.debugging = checks.debug) && *text) {
        sys_read_file("/proc/self/smaps_rollup", text, sizeof text);
        summary_count_views_once(&summary, text);
    }
    int length = snprintf(text, sizeof text, "markus: %s (pid %d) ran %s for %s\n", name,
                          sys_getpid(), role == ROLE_SERVING ? "protected" : "unprotected",
                          amount_of_time(summary.elapsed_us).text);
    summary_write(&summary, text + length);
    report_text(text);
}

void exit_print_summary(void)
{
    char name[NAME_BYTES];
    copy_program_name(name);
    (option(stats) == STATS_SUMMARY ? print_for_people : print_line)(name);
}

static void write_stats_file(void)
{
    struct markus_stats stats;
    char name[NAME_BYTES], text[LINE_BYTES];
    gather_stats(&stats);
    copy_program_name(name);
    struct writer out = {.text = text, .size = sizeof text};
    struct json json = json_begin(&out, JSON_SPACED);
    json_number(&json, "pid", (uint64_t)sys_getpid());
    json_text(&json, "program", name);
    json_bool(&json, "active", role == ROLE_SERVING);
    json_text(&json, "kernel", scan_kernel_name());
    json_text(&json, "tracker", tracker_name());
    MARKUS_STATS(MEMBER)
    json_end(&json);
    long error = output_to_file(option_text(OPT_stats_file), O_TRUNC, text, out.used);
    if (error)
        report("cannot write stats_file %s: %s", option_text(OPT_stats_file),
               report_error_name(error));
}

static void report_for(const void *caller)
{
    static _Atomic pid_t reported_by;
    if (role == ROLE_SERVING)
        diagnose_at_exit(caller);
    report_flush();
    if (!option(stats) && !option(stats_file))
        return;
    if (role != ROLE_EXCLUDED)
        audit_notice_fork(false);
    pid_t process = sys_getpid();
    if ((role != ROLE_EXCLUDED && process_is_borrowed()) ||
        atomic_exchange(&reported_by, process) == process)
        return;
    /* What a step has done is counted by its end. A handler may have interrupted that step. */
    if (role != ROLE_EXCLUDED && !lock_any_held() && work_hold(NS_PER_S))
        work_resume();
    bool is_helper = main_process && main_process != process && !stat_get(audits);
    if (option(stats) && role != ROLE_EXCLUDED && !(option(stats) == STATS_SUMMARY && is_helper))
        exit_print_summary();
    if (option(stats_file))
        write_stats_file();
}

__attribute__((destructor(101))) static void report_at_exit(void)
{
    report_for(__builtin_return_address(0));
}

void exit_prepare_reports(void)
{
    if (option(stats)) {
        const char *id = secure_getenv(SUMMARY_PID_VARIABLE);
        main_process = id ? (pid_t)strtol(id, NULL, 10) : 0;
        report_keep_stderr();
    }
    at_quick_exit(report_at_exit);
}

EXPORT void _exit(int status)
{
    report_for(__builtin_return_address(0));
    NEXT(_exit)(status);
    __builtin_unreachable();
}

EXPORT void _Exit(int status)
{
    _exit(status);
}
