#include "audit/journal.h"

#include "base/options.h"
#include "base/report.h"
#include "base/stats.h"
#include "base/sys.h"
#include "format/json.h"
#include "os/layout.h"
#include "os/output.h"

#include <inttypes.h>

enum { FAILURES_BEFORE_WARNING = 8 };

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

#define FACT(name) json_number(&json, #name, audit->facts.name);
#define RESULT(name) json_number(&json, #name, outcome->name);

static void append_to_log(const struct audit *audit)
{
    const struct outcome *outcome = &audit->outcome;
    char mode[16], line[2 * REPORT_BYTES];
    option_format(&option_table[OPT_audit], mode_of(audit->plan), mode, sizeof mode);
    struct writer out = {.text = line, .size = sizeof line};
    struct json json = json_begin(&out, JSON_COMPACT);
    json_number(&json, "pid", (uint64_t)sys_getpid());
    json_number(&json, "audit", stat_get(audits) + stat_get(abandoned_audits));
    json_number(&json, "time_us", audit->facts.time_ns / NS_PER_US);
    json_text(&json, "mode", mode);
    json_bool(&json, "young", audit->plan.young);
    json_bool(&json, "complete", !audit->failure);
    json_number(&json, "pause_us", outcome->pause_ns / NS_PER_US);
    json_number(&json, "duration_us", outcome->duration_ns / NS_PER_US);
    json_number(&json, "scan_us", outcome->scan_ns / NS_PER_US);
    json_number(&json, "bytes_scanned", outcome->scanned_bytes);
    json_number(&json, "bytes_audited", audit->chosen_bytes);
    json_number(&json, "bytes_released", outcome->released_resident + outcome->released_unmapped);
    json_number(&json, "bytes_held", audit->held_bytes);
    json_number(&json, "bytes_live", outcome->live_bytes);
    json_number(&json, "bytes_unreferenced", stat_get(bytes_unreferenced));
    json_open(&json, "facts", '{');
    json_number(&json, "format", JSON_FORMAT);
    FACTS(FACT)
    json_close(&json, '}');
    json_open(&json, "outcome", '{');
    json_number(&json, "format", JSON_FORMAT);
    OUTCOME(RESULT)
    json_close(&json, '}');
    json_end(&json);
    long error = output_to_file(option_text(OPT_audit_log), O_APPEND, line, out.used);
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
