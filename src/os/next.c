#include "os/next.h"

#include "base/report.h"

#include <dlfcn.h>

/* The linker marks the ends of the section. */
INTERNAL struct next_definition __start_markus_next[], __stop_markus_next[];

static void *look_up(struct next_definition *definition)
{
    void *address = dlsym(RTLD_NEXT, definition->name);
    store_relaxed(&definition->address, address);
    if (!address)
        dlerror(); /* or the program would find our error there */
    return address;
}

void next_look_up_all(void)
{
    for (struct next_definition *each = __start_markus_next; each < __stop_markus_next; each++)
        look_up(each);
}

void *next_address_slow(struct next_definition *definition)
{
    void *address = look_up(definition);
    if (!address)
        report_fatal("cannot find %s in a library that is loaded after markus", definition->name);
    return address;
}
