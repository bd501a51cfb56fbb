/* Each context has class stacks of its own, which come back when it ends or is abandoned. */
#include "case.h"

#include <pthread.h>
#include <ucontext.h>

enum { STACK_BYTES = 64 << 10, COUNT = 8, ROUNDS = 1000 };

static ucontext_t scheduler, tasks[COUNT];
static int finished;

/* As a library that was built without the compiler would. */
static int (*volatile plain_swapcontext)(ucontext_t *, const ucontext_t *) = swapcontext;

static void *start(int task, void (*body)(int))
{
    CHECK(!getcontext(&tasks[task]));
    tasks[task].uc_stack = (stack_t){.ss_sp = malloc(STACK_BYTES), .ss_size = STACK_BYTES};
    tasks[task].uc_link = &scheduler;
    makecontext(&tasks[task], (void (*)(void))body, 1, task);
    return tasks[task].uc_stack.ss_sp;
}

static void yield(int task)
{
    volatile int resumed = 0;
    if (task % 3 == 0) {
        swapcontext(&tasks[task], &scheduler);
    } else if (task % 3 == 1) {
        plain_swapcontext(&tasks[task], &scheduler);
    } else {
        getcontext(&tasks[task]);
        if (!resumed++)
            setcontext(&scheduler);
    }
}

NOINLINE static void wander(int task, int depth)
{
    char local[100];
    fill(local, task * 16 + depth, sizeof local);
    yield(task);
    if (depth)
        wander(task, depth - 1);
    yield(task);
    CHECK(holds(local, task * 16 + depth, sizeof local));
}

static void work(int task)
{
    wander(task, task);
    wander(task, COUNT - task);
    finished |= 1 << task;
}

static void *give_each_a_turn(void *unused)
{
    char local[100];
    fill(local, 'S', sizeof local);
    for (int task = 0; task < COUNT; task++)
        if (!(finished >> task & 1))
            CHECK(!swapcontext(&scheduler, &tasks[task]) && holds(local, 'S', sizeof local));
    return unused;
}

static void interleaved(void)
{
    for (int task = 0; task < COUNT; task++)
        start(task, work);
    while (finished != (1 << COUNT) - 1)
        give_each_a_turn(NULL);
}

static void between_threads(void)
{
    for (int task = 0; task < COUNT; task++)
        start(task, work);
    for (pthread_t thread; finished != (1 << COUNT) - 1; give_each_a_turn(NULL))
        CHECK(!pthread_create(&thread, NULL, give_each_a_turn, NULL) &&
              !pthread_join(thread, NULL));
}

static void end(int task)
{
    CHECK(count_place(next_slot()) == 1 && task == 0);
}

static void ended(void)
{
    for (int round = 0; round < ROUNDS; round++) {
        void *stack = start(0, end);
        plain_swapcontext(&scheduler, &tasks[0]);
        free(stack);
    }
}

static void stop_halfway(int task)
{
    CHECK(count_place(next_slot()) < 20);
    wander(task, 1);
}

/* The stacks of the one that waits meanwhile must not be taken. */
static void abandoned(void)
{
    start(3, work);
    swapcontext(&scheduler, &tasks[3]);
    for (int round = 0; round < ROUNDS; round++) {
        void *stack = start(round % 3, stop_halfway);
        swapcontext(&scheduler, &tasks[round % 3]);
        free(stack);
    }
    while (!finished)
        swapcontext(&scheduler, &tasks[3]);
}

int main(int argc, char **argv)
{
    PART(interleaved), PART(between_threads), PART(ended), PART(abandoned);
    return 2;
}
