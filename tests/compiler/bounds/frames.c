/* Locals on the class stacks keep their contents and their alignment, and their slots come back. */
#include "case.h"

#include <alloca.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile size_t hundred = 100;

NOINLINE static void descend(int depth)
{
    char tiny, small[100], other[100], big[3000];
    fill(&tiny, depth, 1);
    fill(small, depth + 1, sizeof small);
    fill(other, depth + 2, sizeof other);
    fill(big, depth + 3, 64);
    if (depth)
        descend(depth - 1);
    CHECK(holds(&tiny, depth, 1) && holds(small, depth + 1, sizeof small));
    CHECK(holds(other, depth + 2, sizeof other) && holds(big, depth + 3, 64));
}

static void deep_recursion(void)
{
    uintptr_t before = next_slot();
    for (int depth = 1; depth < 2500; depth *= 7)
        descend(depth);
    CHECK(next_slot() == before);
}

static void alignment(void)
{
    _Alignas(32) char a[33];
    _Alignas(64) char b[1];
    _Alignas(256) char c[300];
    _Alignas(4096) char d[10];
    _Alignas(64) char e[hundred];
    char huge[3 << 20], empty[0], none[hundred - 100];
    CHECK((uintptr_t)opaque(a) % 32 == 0 && (uintptr_t)opaque(b) % 64 == 0);
    CHECK((uintptr_t)opaque(c) % 256 == 0 && (uintptr_t)opaque(d) % 4096 == 0);
    CHECK((uintptr_t)opaque(e) % 64 == 0 && (uintptr_t)opaque(alloca(hundred)) % 16 == 0);
    fill(a, 1, sizeof a), fill(b, 2, sizeof b), fill(c, 3, sizeof c), fill(d, 4, sizeof d);
    fill(e, 5, sizeof e), fill(huge, 6, sizeof huge), fill(empty, 7, 0), fill(none, 8, sizeof none);
    CHECK(holds(a, 1, sizeof a) && holds(c, 3, sizeof c) && holds(e, 5, sizeof e));
}

NOINLINE static void allocas_last_until_return(void)
{
    char *all[300];
    for (int i = 0; i < 300; i++)
        fill(all[i] = alloca(hundred), i, hundred);
    for (int i = 0; i < 300; i++)
        CHECK(holds(all[i], i, hundred));
}

static void variable_sizes(void)
{
    uintptr_t before = next_slot();
    allocas_last_until_return();
    for (int round = 0; round < 1000; round++) {
        char outer[hundred];
        fill(outer, round, sizeof outer);
        for (size_t size = 1; size < 5000; size *= 3) {
            char inner[size], same[hundred];
            fill(inner, 1, size), fill(same, 2, hundred);
        }
        CHECK(holds(outer, round, sizeof outer));
    }
    CHECK(next_slot() == before);
}

struct record {
    char text[100];
};

NOINLINE static int by_value(struct record record, size_t at)
{
    opaque(record.text)[at]++;
    return record.text[at];
}

NOINLINE static long count_down(long left, long sum)
{
    char local[100];
    opaque(local)[0] = 1;
    if (!left)
        return sum;
    __attribute__((musttail)) return count_down(left - 1, sum + local[0]);
}

static void calls(void)
{
    struct record record = {"a"};
    CHECK(by_value(record, 0) == 'b' && record.text[0] == 'a');
    uintptr_t before = next_slot();
    CHECK(count_down(1000000, 0) == 1000000 && next_slot() == before);
}

static sigjmp_buf landing;

NOINLINE static void jump_from(int depth)
{
    char fixed[100], variable[hundred];
    fill(fixed, 1, sizeof fixed), fill(variable, 2, sizeof variable);
    if (!depth)
        siglongjmp(landing, 1);
    jump_from(depth - 1);
    opaque(fixed);
}

UNCHECKED static void land_in_exempt_function(void)
{
    if (!sigsetjmp(landing, 0))
        jump_from(3);
}

static void long_jumps(void)
{
    char kept[hundred];
    fill(kept, 9, sizeof kept);
    uintptr_t before = next_slot();
    for (volatile int round = 0; round < 1000; round++) {
        if (!sigsetjmp(landing, 0)) {
            char abandoned[hundred];
            fill(abandoned, 3, sizeof abandoned);
            jump_from(round % 20);
        }
        CHECK(next_slot() == before);
        land_in_exempt_function();
        CHECK(next_slot() == before && holds(kept, 9, sizeof kept));
    }
}

NOINLINE static void exec_with_a_local(void)
{
    char name[100] = "/nonexistent";
    execl(opaque(name), name, (char *)NULL);
    _exit(0);
}

static void vfork_child(void)
{
    uintptr_t before = next_slot();
    if (!vfork())
        exec_with_a_local();
    CHECK(wait(NULL) > 0 && next_slot() == before);
}

static volatile sig_atomic_t handled;

static void on_alarm(int number)
{
    char variable[1 + handled * 37 % 3000];
    fill(variable, number, sizeof variable);
    descend(handled % 40);
    CHECK(holds(variable, number, sizeof variable));
    handled++;
}

/* The handler needs new stacks at any moment, also while malloc holds its locks. */
static void signals(void)
{
    static char stack[1 << 18];
    struct sigaction action = {.sa_handler = on_alarm, .sa_flags = SA_ONSTACK | SA_RESTART};
    CHECK(!sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL));
    CHECK(!sigaction(SIGALRM, &action, NULL));
    for (int round = 0; handled < 300; round++) {
        struct itimerval left;
        if (!getitimer(ITIMER_REAL, &left) && !left.it_value.tv_usec)
            setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 100}, NULL);
        descend(round % 50);
        free(opaque(malloc((size_t)round * 97 % 50000)));
    }
}

static pthread_key_t key;

static void use_stacks_at_exit(void *unused)
{
    (void)unused;
    descend(3);
}

static void *live_briefly(void *place)
{
    char local[100];
    fill(local, 1, sizeof local);
    pthread_setspecific(key, place);
    *(uintptr_t *)place = next_slot();
    pthread_exit(NULL);
}

static void short_threads(void)
{
    pthread_key_create(&key, use_stacks_at_exit);
    for (int round = 0; round < 100; round++) {
        pthread_t thread;
        uintptr_t place;
        CHECK(!pthread_create(&thread, NULL, live_briefly, &place) && !pthread_join(thread, NULL));
        CHECK(count_place(place) == 1);
    }
}

NOINLINE static void free_into(void **places)
{
    for (int i = 0; i < 100; i++)
        free(places[i] = malloc(48));
}

static void audits_read_locals(void)
{
    void *fixed[100], *variable[hundred];
    free_into(fixed);
    free_into(variable);
    CHECK(markus_audit() == 0);
    for (int i = 0; i < 100; i++)
        CHECK(markus_block_state(fixed[i]) == MARKUS_QUARANTINED &&
              markus_block_state(variable[i]) == MARKUS_QUARANTINED);
}

int main(int argc, char **argv)
{
    PART(deep_recursion), PART(alignment), PART(variable_sizes), PART(calls), PART(long_jumps);
    PART(vfork_child), PART(signals), PART(short_threads), PART(audits_read_locals);
    return 2;
}
