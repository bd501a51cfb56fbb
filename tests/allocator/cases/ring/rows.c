/* Large buffers that are hardly used come from rows. The argument is their size. */
#include "scratch.h"

#include <setjmp.h>
#include <sys/ptrace.h>

enum { WARMING_BUFFERS = 200 };

/* Uses the first bytes of so many buffers, and then returns one more. */
static NOINLINE char *after_buffers(size_t count)
{
    for (size_t done = 0;; done++) {
        char *buffer = opaque(malloc(chosen_size()));
        must(buffer);
        check(holds(buffer, 100, 0), "a buffer holds what its last owner wrote");
        memset(buffer, 1, 100);
        if (done >= count)
            return buffer;
        free(opaque(buffer));
    }
}

static void use_buffers(size_t count)
{
    free(after_buffers(count));
}

static size_t count_faults(void)
{
    struct rusage usage;
    must(getrusage(RUSAGE_SELF, &usage) == 0);
    return (size_t)usage.ru_minflt;
}

CASE(pages_serve_again_with_no_audit)
{
    enum { BUFFERS = 2000 };
    use_buffers(WARMING_BUFFERS);
    size_t faults = count_faults(), audits = stats().audits;
    use_buffers(BUFFERS);
    faults = count_faults() - faults;
    check(faults < BUFFERS * 3 / 4, "%zu faults for %d buffers", faults, BUFFERS);
    check(stats().audits <= audits + 4, "%zu audits", (size_t)stats().audits - audits);
}

CASE(nothing_grows)
{
    use_buffers(20000);
    size_t resident = status_bytes("VmRSS:"), tables = status_bytes("VmPTE:");
    use_buffers(60000);
    check(status_bytes("VmRSS:") < resident + 8 * MIB, "the memory grows");
    check(status_bytes("VmPTE:") < tables + MIB, "the page tables grow");
    check(count_mappings() < 500, "%zu mappings", count_mappings());
}

static sigjmp_buf fault;

static void on_fault(int number)
{
    siglongjmp(fault, number);
}

static bool faults_at(const volatile char *address)
{
    signal(SIGSEGV, on_fault);
    if (sigsetjmp(fault, 1))
        return true;
    check(!*address, "a freed buffer holds what it did");
    return false;
}

/* Whichever pages were touched, and whether or not the row has moved since. */
CASE(freed_buffer_faults_or_holds_zeros)
{
    size_t size = chosen_size(), places[] = {0, PAGE, size / 2, size - 1};
    use_buffers(WARMING_BUFFERS);
    for (size_t round = 0; round < 100; round++) {
        char *buffer = after_buffers(round % 3);
        size_t place = places[round % COUNT(places)];
        buffer[place] = 1;
        free(opaque(buffer));
        for (int look = 0; look < 2; look++) {
            bool faulted = faults_at(buffer + place);
            check(faulted == (size >= MIB), "a freed buffer %s",
                  faulted ? "faults" : "does not fault");
            use_buffers(round % 10 ? 0 : 70);
        }
    }
}

CASE(calloc_after_stale_writes)
{
    size_t size = chosen_size();
    use_buffers(WARMING_BUFFERS);
    for (int round = 0; round < 200; round++) {
        volatile char *buffer = opaque(calloc(1, size));
        check(!buffer[0] && !buffer[size / 2], "calloc gave something else than zeros");
        buffer[0] = 1;
        free(opaque((void *)buffer));
        if (size < MIB / 2)
            buffer[0] = buffer[size / 2] = 1;
    }
}

CASE(stale_pointers_reach_no_other_buffer)
{
    static char *volatile stale[16];
    for (size_t i = 0; i < COUNT(stale); i++)
        free(stale[i] = after_buffers(WARMING_BUFFERS + i));
    for (int round = 0; round < 40; round++) {
        must(!markus_audit());
        for (int each = 0; each < WARMING_BUFFERS; each++) {
            char *buffer = after_buffers(0);
            for (size_t i = 0; i < COUNT(stale); i++)
                check((size_t)(stale[i] - buffer) >= chosen_size(), "a freed buffer was reused");
            free(buffer);
        }
    }
}

static void *free_it(void *buffer)
{
    free(opaque(buffer));
    return NULL;
}

/* Some live on, are freed by another thread, are resized, or turn out to be used. */
CASE(survivors_keep_their_contents)
{
    static char *kept[8];
    size_t size = chosen_size();
    for (size_t round = 0; round < 120; round++) {
        char **place = &kept[round % COUNT(kept)];
        check(!*place || holds(*place, 100, 1), "a live buffer has lost its contents");
        if (round % 2)
            join(start(free_it, *place));
        else
            free(*place);
        *place = after_buffers(round % 5 * 30);
        if (round % 3 == 0)
            must((*place = realloc(*place, round % 2 ? size / 3 : size * 2)));
        else if (round % 7 == 0)
            memset(*place, 1, size);
    }
    for (size_t i = 0; i < COUNT(kept); i++)
        free(kept[i]);
}

/* So many that the budgets of mappings run out. */
CASE(many_survivors_leave_the_program_its_mappings)
{
    for (int survivors = 0; survivors < 40000; survivors++)
        after_buffers(survivors % 8 ? 1 : 20);
    check(count_mappings() < 25000, "%zu mappings", count_mappings());
    must(!markus_audit());
    for (int i = 0; i < 100; i++)
        free(filled(chosen_size(), 1));
}

CASE(dangling_pointer_counts_as_one_buffer)
{
    static char *volatile stale;
    free(stale = after_buffers(WARMING_BUFFERS));
    use_buffers(WARMING_BUFFERS);
    must(!markus_audit());
    check(stats().bytes_held >= chosen_size() && stats().bytes_held < 6 * chosen_size(),
          "%zu bytes are held", (size_t)stats().bytes_held);
}

CASE(rows_make_way_for_the_program)
{
    use_buffers(WARMING_BUFFERS);
    size_t size = 6 * MIB;
    must(!markus_audit());
    malloc_trim(0);
    struct rlimit limit = {status_bytes("VmData:") + size + 4 * MIB, RLIM_INFINITY};
    use_buffers(WARMING_BUFFERS);
    must(!setrlimit(RLIMIT_DATA, &limit));
    map_anonymous(size, MAP_PRIVATE);
}

/* A debugger would stop at each. */
CASE(audits_take_no_faults)
{
    pid_t child = fork();
    if (!child) {
        need(!ptrace(PTRACE_TRACEME, 0, NULL, NULL));
        for (int round = 0; round < 100; round++) {
            use_buffers(21);
            churn(2 * MIB);
        }
        _exit(stats().audits < 10);
    }
    reap(child, "the traced child");
}

CASE(trim_gives_the_row_up)
{
    static volatile uintptr_t inverted;
    inverted = ~(uintptr_t)after_buffers(WARMING_BUFFERS);
    free((void *)~inverted);
    malloc_trim(0);
    unsigned char resident = 0;
    mincore((void *)~inverted, PAGE, &resident);
    check(!(resident & 1), "a freed buffer has kept its page");
}

static void *use_and_end(void *unused)
{
    use_buffers(WARMING_BUFFERS);
    return unused;
}

static void use_in_child(void)
{
    use_buffers(WARMING_BUFFERS);
    must(!markus_audit());
}

CASE(threads_come_and_go_beside_forks)
{
    for (int round = 0; round < 40; round++) {
        pthread_t thread = start(use_and_end, NULL);
        reap(fork_to(use_in_child), "the child");
        join(thread);
    }
    check(status_bytes("VmRSS:") < 48 * MIB, "%zu MiB", status_bytes("VmRSS:") / MIB);
}

CASE(double_free_in_its_row)
{
    char *buffer = after_buffers(WARMING_BUFFERS);
    free_it(buffer);
    free_it(buffer);
}

CASE(double_free_after_the_move)
{
    char *buffer = after_buffers(WARMING_BUFFERS + 5);
    free_it(buffer);
    use_buffers(WARMING_BUFFERS);
    must(!markus_audit());
    free_it(buffer);
}
