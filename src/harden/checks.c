#include "harden/checks.h"

#include "base/options.h"
#include "base/report.h"
#include "heap/span.h"
#include "os/bulletin.h"
#include "os/mte.h"
#include "os/protections.h"

struct checks checks;

static void show_defences(void)
{
    const bool defences[] = {checks.canary,          checks.free_check, checks.random_slot,
                             defence(random_offset), defence(guards),   defence(random_spans)};
    size_t on = 0;
    for (size_t i = 0; i < COUNT(defences); i++)
        on += defences[i];
    if (on)
        bulletin_raise(on == COUNT(defences) ? FLAG_hardened : FLAG_partly_hardened);
}

void checks_settle(void)
{
    bool wiped = option(on_free) == ON_FREE_ZERO;
    if (option(free_check) == DEFENCE_ON && !wiped)
        report("free_check=1 ignored: it needs on_free=zero");
    bool debug = option(debug) && !protects(tags) && !protects(bounds);
    if (option(debug) && !debug)
        report("debug=1 ignored: the program is compiled with checks of its own");
    bool sites = debug || option(dangling_file) || option(stacks) == STACKS_ALL;
    checks = (struct checks){
        .serialised = option(revoke) || sites,
        .debug = debug,
        .sites = sites,
        .canary = defence(canary),
        .free_check = defence(free_check) && wiped,
        .random_slot = defence(random_slot),
        .random_offset = defence(random_offset) && !fences, /* which it would keep at a distance */
        .guards = defence(guards) || fences,
    };
    checks.on = checks.serialised || checks.canary || checks.free_check || checks.random_slot ||
                checks.random_offset || checks.guards;
    checks.quick_free = checks.on && wiped && !checks.serialised && !mte_is_on();
    show_defences();
}
