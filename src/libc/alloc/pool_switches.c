/* Turns programs' own pools off, by answering for a switch that the user has not set.
 *
 * setenv would come too late, since GLib reads its switch in a constructor that runs before ours.
 * It would also show in the environment, and reach children that we do not protect. */
#include "libc/alloc/pool_switches.h"

#include "base/options.h"
#include "format/own_pools.h"
#include "libc/alloc/malloc.h"
#include "os/layout.h"
#include "os/modules.h"
#include "os/next.h"
#include "os/pages.h"
#include "process/startup.h"

#include <stdlib.h>
#include <string.h>

__typeof__(&own_getenv) hidden_getenv(void)
{
    return NEXT(getenv);
}

static bool is_ours_to_turn_off(const struct own_pool *pool)
{
    return own_pool_is_unwanted(pool, option(own_pools)) && !hidden_getenv()(pool->variable) &&
           !(pool->refused_with && modules_find_definer(modules_first(), pool->refused_with));
}

static COLD const char *read_switch(size_t index, const char *value)
{
    const struct own_pool *pool = &own_pools[index];
    if (is_ours_to_turn_off(pool))
        value = pool->off;
    bool off = value && pool->means_off(value);
    static _Atomic bool shown[OWN_POOL_COUNT][2];
    if (!atomic_exchange(&shown[index][off], true))
        pages_map(layout_signpost(OWN_POOL_LOW_BITS(index, off)), page_bytes, PAGES_READ_ONLY);
    return value;
}

static bool is_named(const char *name, const char *variable)
{
    return variable && name[0] == variable[0] && !strcmp(name, variable);
}

char *own_getenv(const char *name)
{
    /* An IFUNC resolver may ask before we are relocated. glibc has no environment then either. */
    static const volatile void *const volatile relocated = &relocated;
    if (relocated != &relocated)
        return NULL;

    char *value = hidden_getenv()(name);
    for (size_t i = 0; i < OWN_POOL_COUNT; i++) {
        const struct own_pool *pool = &own_pools[i];
        if (is_named(name, pool->variable) && startup_unless_excluded())
            return (char *)read_switch(i, value);
        if (!value && is_named(name, pool->companion) && startup_unless_excluded())
            return is_ours_to_turn_off(pool) ? "1" : NULL;
    }
    return value;
}
EXPORT_AS(getenv, own_getenv);
