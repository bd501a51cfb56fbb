/* Stacks that were recorded in a plugin must outlast it. */
#include "diagnose/closed.h"
#include "os/next.h"
#include "process/startup.h"

#include <dlfcn.h>

EXPORT int dlclose(void *handle)
{
    if (!startup_unless_excluded())
        return NEXT(dlclose)(handle);
    closed_prepare();
    int result = NEXT(dlclose)(handle);
    closed_settle();
    return result;
}
