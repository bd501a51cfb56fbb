#include "runtime/runtime.h"

#include "format/call_checks.h"
#include "os/bulletin.h"
#include "runtime/pools.h"
#include "runtime/red_zones.h"
#include "runtime/tags.h"

void runtime_start(void)
{
    red_zones_start();
    if (protects(pools)) {
        context_pools_start();
        bulletin_raise(FLAG_pools);
    }
    if (protects(tags)) {
        tags_start();
        bulletin_raise(FLAG_tags);
    }
    if (protects(bounds))
        bulletin_raise(FLAG_bounds);
    markus_rt_call_checks.protections = protections_in_force;
}

/* Called by a constructor of each compiled executable and library, which runs after ours. */
EXPORT void markus_rt_add_module(unsigned protections)
{
    protections_add_module(protections);
}
