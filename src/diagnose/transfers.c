#include "diagnose/transfers.h"

#include "diagnose/debug_heap.h"
#include "diagnose/unwind.h"
#include "world/gate.h"

#include <limits.h>
#include <string.h>
#include <sys/uio.h>

static void touch_if_freed(uintptr_t buffer, size_t size)
{
    if (size && debug_heap_around(buffer, NULL).around.state == SLOT_QUARANTINED)
        (void)*(const volatile char *)buffer;
}

/* Every call of these families has its buffer, or its list of them, second, and the count third. */
static void inspect(const char *name, const uintptr_t *arguments)
{
    bool listed = strstr(name, "readv") || strstr(name, "writev");
    bool plain = strstr(name, "recv") || strstr(name, "write") || !strcmp(name, "send") ||
                 !strcmp(name, "sendto") ||
                 (strstr(name, "read") && !strstr(name, "thread") && !strstr(name, "eventfd"));
    if (listed || plain)
        touch_if_freed(arguments[1], arguments[2]);
    struct iovec part;
    for (size_t i = 0; listed && i < min_size((unsigned)arguments[2], IOV_MAX) &&
                       unwind_peek(arguments[1] + i * sizeof part, &part, sizeof part);
         i++)
        touch_if_freed((uintptr_t)part.iov_base, part.iov_len);
}

void transfers_inspect(void)
{
    gate_inspector = inspect;
}
