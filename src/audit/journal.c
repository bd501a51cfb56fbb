#include "audit/journal.h"

#include "base/report.h"
#include "base/stats.h"
#include "base/sys.h"
#include "heap/usage.h"
#include "os/output.h"

#include <inttypes.h>
#include <stdio.h>

enum { LOG_FORMAT = 1, FAILURES_BEFORE_WARNING = 8 };

static void count_finished(const struct audit *audit)
{
    static size_t held_by_full_audit;
    bool concurrent = audit->mode == AUDIT_CONCURRENT;
    if (!audit->young)
        held_by_full_audit = audit->verdict.held_bytes;
    stat_set(bytes_held, held_by_full_audit + (audit->young ? audit->verdict.held_bytes : 0));
    stat_add(parallel_audits, audit->mode != AUDIT_INLINE);
    stat_add(concurrent_audits, concurrent);
    stat_add(young_audits, audit->young);
    stat_add(audits_without_proc, audit->without_proc);
    stat_add(bytes_skipped, audit->skipped_bytes);
    if (audit->mode != AUDIT_INLINE)
        stat_set(markers, audit->markers);
    stat_add(audits, 1);
}

static void watch_failures(const char *failure)
{
    static unsigned in_a_row;
    if (!failure && in_a_row >= FAILURES_BEFORE_WARNING)
        layout_show_beacon(true);
    in_a_row = failure ? in_a_row + 1 : 0;
    if (in_a_row == FAILURES_BEFORE_WARNING) {
        layout_show_beacon(false);
        report_once("audits keep failing, so freed memory is not being reused: %s", failure);
    }
}

static const char *truth(bool value)
{
    return value ? "true" : "false";
}

static void append_to_log(const struct audit *audit)
{
    char mode[16], line[REPORT_BYTES];
    option_format(&option_table[OPT_audit], audit->mode, mode, sizeof mode);
    int length = snprintf(
        line, sizeof line,
        "{\"format\":%d,\"pid\":%d,\"audit\":%" PRIu64 ",\"time_us\":%" PRIu64
        ",\"mode\":\"%s\",\"young\":%s,\"complete\":%s,\"pause_us\":%" PRIu64
        ",\"duration_us\":%" PRIu64 ",\"scan_us\":%" PRIu64
        ",\"bytes_scanned\":%zu,\"bytes_audited\":%zu,\"bytes_released\":%zu,\"bytes_held\":%zu"
        ",\"bytes_live\":%zu,\"bytes_unreferenced\":%" PRIu64 "}\n",
        LOG_FORMAT, sys_getpid(), stat_get(audits) + stat_get(abandoned_audits),
        audit->began_ns / NS_PER_US, mode, truth(audit->young), truth(!audit->failure),
        audit->pause_ns / NS_PER_US, audit->duration_ns / NS_PER_US, audit->scan_us,
        audit->scanned_bytes, audit->chosen_bytes, audit->verdict.unreached_bytes,
        audit->verdict.held_bytes, usage_live_bytes(), stat_get(bytes_unreferenced));
    long error = output_to_file(option_text(OPT_audit_log), O_APPEND, line, (size_t)length);
    if (error)
        report_once("cannot write audit_log %s: %s", option_text(OPT_audit_log),
                    report_error_name(error));
}

void journal_record(const struct audit *audit)
{
    stat_add(audit_us, audit->duration_ns / NS_PER_US);
    if (audit->failure)
        stat_add(abandoned_audits, 1);
    else
        count_finished(audit);
    watch_failures(audit->failure);
    if (option(audit_log))
        append_to_log(audit);
}

#define HELD_MESSAGE \
    "pointers hold %" PRIu64 " freed bytes in quarantine, more than held_max (%" PRIu64 ")"

void journal_check_held(void)
{
    uint64_t most = option(held_max), held = stat_get(bytes_held);
    if (likely(!most || held <= most))
        return;
    if (option(on_held_max) == ON_HELD_MAX_ABORT)
        report_fatal(HELD_MESSAGE, held, most);
    report_once(HELD_MESSAGE, held, most);
}
