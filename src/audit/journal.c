#include "audit/journal.h"

#include "base/options.h"
#include "base/report.h"
#include "base/stats.h"
#include "base/sys.h"
#include "os/layout.h"
#include "os/output.h"

#include <inttypes.h>
#include <stdio.h>

enum { LOG_FORMAT = 1, FAILURES_BEFORE_WARNING = 8 };

static enum audit_mode mode_of(struct plan plan)
{
    if (plan.rounds)
        return AUDIT_CONCURRENT;
    return plan.markers > 1 ? AUDIT_PARALLEL : AUDIT_INLINE;
}

void journal_count(const struct audit *audit)
{
    if (audit->failure) {
        stat_add(abandoned_audits, 1);
        return;
    }
    enum audit_mode mode = mode_of(audit->plan);
    stat_add(parallel_audits, mode != AUDIT_INLINE);
    stat_add(concurrent_audits, mode == AUDIT_CONCURRENT);
    stat_add(young_audits, audit->plan.young);
    stat_add(audits_without_proc, audit->without_proc);
    stat_add(bytes_skipped, audit->outcome.skipped_bytes);
    if (mode != AUDIT_INLINE)
        stat_set(markers, audit->plan.markers);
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

#define KEY(name) ",\"" #name "\":%" PRIu64
#define FACT(name) , audit->facts.name
#define RESULT(name) , outcome->name

static void append_to_log(const struct audit *audit)
{
    const struct outcome *outcome = &audit->outcome;
    char mode[16], line[2 * REPORT_BYTES];
    option_format(&option_table[OPT_audit], mode_of(audit->plan), mode, sizeof mode);
    int length = snprintf(
        line, sizeof line,
        "{\"format\":%d,\"pid\":%d" KEY(audit)
            KEY(time_us) ",\"mode\":\"%s\",\"young\":%s"
                         ",\"complete\":%s" KEY(pause_us) KEY(duration_us) KEY(scan_us)
                             KEY(bytes_scanned) KEY(bytes_audited) KEY(bytes_released)
                                 KEY(bytes_held) KEY(bytes_live)
                                     KEY(bytes_unreferenced) ",\"facts\":{\"format\":%d" FACTS(
                                         KEY) "},\"outcome\":{\"format\":%d" OUTCOME(KEY) "}}\n",
        LOG_FORMAT, sys_getpid(), stat_get(audits) + stat_get(abandoned_audits),
        audit->facts.time_ns / NS_PER_US, mode, truth(audit->plan.young), truth(!audit->failure),
        outcome->pause_ns / NS_PER_US, outcome->duration_ns / NS_PER_US,
        outcome->scan_ns / NS_PER_US, outcome->scanned_bytes, audit->chosen_bytes,
        outcome->released_resident + outcome->released_unmapped, audit->held_bytes,
        outcome->live_bytes, stat_get(bytes_unreferenced), LOG_FORMAT FACTS(FACT),
        LOG_FORMAT OUTCOME(RESULT));
    long error = output_to_file(option_text(OPT_audit_log), O_APPEND, line, (size_t)length);
    if (error)
        report_once("cannot write audit_log %s: %s", option_text(OPT_audit_log),
                    report_error_name(error));
}

void journal_record(const struct audit *audit)
{
    static size_t held_by_full_audit;
    stat_add(audit_us, audit->outcome.duration_ns / NS_PER_US);
    if (!audit->failure && !audit->outcome.cancelled) {
        held_by_full_audit = audit->plan.young ? held_by_full_audit : audit->held_bytes;
        stat_set(bytes_held, held_by_full_audit + (audit->plan.young ? audit->held_bytes : 0));
    }
    if (!audit->outcome.cancelled)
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
