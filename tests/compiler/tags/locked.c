/* A user without privileges locks all memory under the usual limit, and goes on to use the heap. */
#include "../correct/case.h"

#include <errno.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { NOBODY = 65534, CANNOT_SET_UP = 77, BLOCK_BYTES = 4000, MIB = 1 << 20 };

/* Advice to drop a page is refused if it is locked. The heap locks the first of the aliases. */
static int is_locked(const void *block, int aliases)
{
    for (uintptr_t tag = 0; tag < (uintptr_t)aliases; tag++) {
        void *page = (void *)(((uintptr_t)block & -(uintptr_t)getpagesize()) - (tag << 36));
        if (madvise(page, 1, MADV_COLD) && errno == EINVAL)
            return 1;
    }
    return 0;
}

int main(int argc, char **argv)
{
    size_t limit = (size_t)strtol(argv[argc - 1], NULL, 10) * MIB;
    bool unlimited = limit > (size_t)8 * MIB && !geteuid();
    if (!unlimited && setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){limit, limit}))
        return fputs("cannot set the limit on locked memory\n", stderr), CANNOT_SET_UP;
    CHECK(unlimited || geteuid() || (!setuid(NOBODY) && !prctl(PR_SET_DUMPABLE, 1)));
    char *early = opaque(malloc(100)), *late = NULL;
    if (limit < (size_t)2 * MIB)
        return !(mlockall(MCL_CURRENT) && errno == ENOMEM && !is_locked(early, 16));

    CHECK(!is_locked(early, 16) && !mlockall(MCL_CURRENT | MCL_FUTURE));
    CHECK(is_locked(early, 16) && is_locked(&limit, 1));
    for (size_t bytes = 0; bytes < limit / 8; bytes += BLOCK_BYTES)
        CHECK((late = opaque(malloc(BLOCK_BYTES))));
    CHECK(late && is_locked(late, 16));

    for (int turn = 0; turn < 200000; turn++)
        free(memset(opaque(malloc(100)), 1, 100));
    for (int turn = 0; turn < 2000; turn++) {
        char *large = opaque(malloc(MIB / 4));
        CHECK(large);
        free(large);
    }

    int status;
    *late = 1;
    if (!fork())
        _exit((*late)++ != 1);
    CHECK(wait(&status) > 0 && status == 0 && *late == 1);
    CHECK(!munlockall() && !is_locked(late, 16) && !is_locked(opaque(malloc(30000)), 16));
}
