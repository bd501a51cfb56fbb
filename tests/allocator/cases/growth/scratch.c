/* Blocks that die young lose their pages without an audit, and stay as safe as any other. */
#include "states.h"
#include "table.h"
#include <malloc.h>

static size_t chosen_size(void)
{
    return case_argument ? strtoul(case_argument, NULL, 10) : 8000;
}

/* Each block is freed once the next has been made, as when a string grows. */
static void use_scratch(size_t size, size_t total)
{
    void *before = NULL;
    for (size_t done = 0; done < total; done += size) {
        void *block = filled(size, 1);
        check(!before || holds(before, size, 1), "a live block was overwritten");
        free(before);
        before = block;
    }
    free(before);
}

CASE(memory_and_mappings_stay_small)
{
    static char maps[MIB];
    size_t addresses = status_bytes("VmSize:"), lines = 0;
    use_scratch(chosen_size(), 512 * MIB);
    for (const char *at = read_text("/proc/self/maps", maps, sizeof maps); *at; at++)
        lines += *at == '\n';
    check(status_bytes("VmHWM:") < 32 * MIB, "the peak was %zu MiB", status_bytes("VmHWM:") / MIB);
    check(lines < 300, "there are %zu mappings", lines);
    addresses = status_bytes("VmSize:") - addresses;
    check(addresses < 400 * MIB, "%zu MiB of addresses are mapped", addresses / MIB);
}

CASE(survivors_keep_their_contents)
{
    static void *kept[64];
    for (size_t i = 0; i < COUNT(kept); i++) {
        use_scratch(2000, 3 * MIB + i * 10000);
        kept[i] = filled(2000, (int)i + 2);
    }
    for (size_t i = 0; i < COUNT(kept); i++)
        check(holds(kept[i], 2000, (int)i + 2), "a block that outlived its neighbours was lost");
}

CASE(locked_memory_stays_bounded)
{
    need(mlockall(MCL_CURRENT | MCL_FUTURE) == 0 && !geteuid());
    size_t before = status_bytes("VmHWM:");
    use_scratch(8000, 256 * MIB);
    use_scratch(100000, 256 * MIB);
    check(status_bytes("VmHWM:") - before < 100 * MIB, "the peak grew by %zu MiB",
          (status_bytes("VmHWM:") - before) / MIB);
}

static atomic_int at_work;
static atomic_bool trimming;

static void *work_and_doze(void *number)
{
    for (size_t round = 0; round < 200; round += trimming) {
        use_scratch(40 + ((uintptr_t)number * 7 + round / 20) % 11 * 900, 400 * KIB);
        usleep(100);
    }
    at_work--;
    return NULL;
}

static void use_some_scratch(void)
{
    use_scratch(3000, 4 * MIB);
}

/* Trims take spans away from threads that are anywhere in malloc, and children inherit them. */
CASE(beside_trims_and_forks)
{
    pthread_t threads[4];
    at_work = COUNT(threads);
    for (uintptr_t i = 0; i < COUNT(threads); i++)
        threads[i] = start(work_and_doze, (void *)i);
    churn_through_audit_under_test(); /* a trim's own audits are all full ones */
    trimming = true;
    for (int round = 0; at_work; round++) {
        malloc_trim(0);
        if (round % 256 == 0)
            reap(fork_to(use_some_scratch), "the child");
        usleep(200);
    }
    for (size_t i = 0; i < COUNT(threads); i++)
        join(threads[i]);
}
