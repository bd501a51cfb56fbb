#include "audit/crew.h"

#include "audit/auditor.h"
#include "audit/observer.h"
#include "audit/situation.h"
#include "base/options.h"
#include "base/sys.h"
#include "marker.h"
#include "os/aside.h"
#include "os/limits.h"
#include "os/sandbox.h"
#include "world/threads.h"

#define RETRY_NS (1 * NS_PER_S)
#define HELD_UP_NS (1 * NS_PER_S)
enum { MOST_USEFUL_MARKERS = 8 }; /* more would only wait for memory */

static _Atomic uint64_t refused_at_ns, starting_since_ns; /* or 0 */

static unsigned markers_wanted(size_t processors)
{
    return (unsigned)(option(markers) ? option(markers)
                                      : clamp_size(processors, 1, MOST_USEFUL_MARKERS));
}

static bool may_start(void)
{
    uint64_t refused = load_relaxed(&refused_at_ns);
    return !observer.wrap_kernel && (!refused || now_ns() - refused >= RETRY_NS);
}

void crew_add_hopes(struct facts *facts)
{
    if (!may_start())
        return;
    facts->tracker |= !auditor_is_running() && option(tracker) != TRACKER_NONE;
    if (facts->markers == 1)
        facts->markers = markers_wanted(facts->processors ? facts->processors : SIZE_MAX);
}

struct wish {
    bool auditor, markers;
};

static void start(void *argument)
{
    const struct wish *wish = argument;
    sandbox_try();
    starting_since_ns = now_ns();
    if (wish->auditor)
        threads_expect_company();
    bool refused = wish->auditor && !auditor_start();
    if (wish->markers) {
        limits_count_processors(false);
        unsigned wanted = markers_wanted(limits_processors());
        running_markers = marker_start(wanted);
        refused |= running_markers == 1 && wanted > 1;
    }
    refused_at_ns = refused ? now_ns() : 0;
    starting_since_ns = 0;
}

void crew_start(bool auditor, bool markers)
{
    struct wish wish = {auditor && !auditor_is_running(), markers && running_markers == 1};
    if ((wish.auditor || wish.markers) && may_start())
        aside_run(start, &wish);
}

static void try_sandbox(void *unused)
{
    (void)unused;
    sandbox_try();
}

void crew_try_sandbox(void)
{
    if (sandbox_is_untried())
        aside_run(try_sandbox, NULL);
}

static void note_gone(void)
{
    running_markers = 1;
    refused_at_ns = starting_since_ns = 0;
    limits_forget();
}

void crew_end(void)
{
    auditor_end();
    if (running_markers > 1)
        marker_end();
    note_gone();
}

void crew_forget(void)
{
    auditor_forget();
    sandbox_after_fork();
    note_gone();
}

bool crew_is_held_up(void)
{
    uint64_t since = starting_since_ns;
    return since && now_ns() - since >= HELD_UP_NS;
}
