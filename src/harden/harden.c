#include "harden/harden.h"

#include "audit/audit.h"
#include "base/options.h"
#include "base/report.h"
#include "diagnose/dangling.h"
#include "diagnose/fault_report.h"
#include "diagnose/pointers.h"
#include "diagnose/sites.h"
#include "harden/canary.h"
#include "harden/checked.h"
#include "harden/free_check.h"
#include "heap/quarantine.h"
#include "os/facts.h"

struct checks checks;

static void settle_checks(void)
{
    bool wiped = option(on_free) == ON_FREE_ZERO;
    if (option(free_check) == DEFENCE_ON && !wiped)
        report("free_check=1 ignored: it needs on_free=zero");
    checks = (struct checks){
        .serialised = option(revoke) || option(dangling_file),
        .sites = option(dangling_file),
        .canary = defence(canary),
        .free_check = defence(free_check) && wiped,
        .random_slot = defence(random_slot),
        .random_offset = defence(random_offset),
        .guards = defence(guards),
        .trailer_bytes = defence(canary) ? CANARY_BYTES : PADDING_BYTES,
    };
    checks.on = checks.serialised || checks.canary || checks.free_check || checks.random_slot ||
                checks.random_offset || checks.guards;
    checks.quick_free = checks.on && wiped && !checks.serialised;
}

static void show_defences(void)
{
    const bool defences[] = {checks.canary,        checks.free_check, checks.random_slot,
                             checks.random_offset, checks.guards,     defence(random_spans)};
    size_t on = 0;
    for (size_t i = 0; i < COUNT(defences); i++)
        on += defences[i];
    if (on)
        facts_raise(on == COUNT(defences) ? FLAG_hardened : FLAG_partly_hardened);
}

void harden_start_heap(void)
{
    settle_checks();
    show_defences();
    if (checks.on || defence(random_spans))
        random_init();
    heap_init(!checks.on);
    if (checks.on)
        checked_init();
    if (checks.free_check)
        quarantine_inspector = (struct inspector){free_check_span, free_check_large};
    if (checks.serialised)
        pointers_observe();
}

void harden_construct(void)
{
    if (checks.sites)
        sites_load_unwinder();
    if (option(report_faults) || option(revoke))
        fault_report_start();
}

void harden_at_exit(const void *caller)
{
    if (checks.sites)
        dangling_record(caller);
    if (checks.free_check && audit_forbid()) {
        free_check_quarantine();
        audit_allow();
    }
}
