/* Two threads allocate, a third keeps going to sleep inside glibc, and the first waits for them. */
#include "registers.h"

static atomic_int working = 2;
static pthread_barrier_t meeting;

static void *work(void *unused)
{
    static _Thread_local void *kept[4096];
    for (size_t i = 0; i < 400000; i++) {
        free(kept[i % COUNT(kept)]);
        kept[i % COUNT(kept)] = malloc(16 + i % 500);
    }
    for (size_t i = 0; i < COUNT(kept); i++)
        free(kept[i]);
    working--;
    pthread_barrier_wait(&meeting);
    return unused;
}

static void *doze(void *unused)
{
    const struct timespec span = {0, 20000000};
    while (working)
        INLINE(nanosleep, &span);
    return unused;
}

__attribute__((noinline)) void finished(void)
{
    puts("finished");
}

int main(void)
{
    must(pthread_barrier_init(&meeting, NULL, 2) == 0);
    pthread_t threads[] = {start(work, NULL), start(work, NULL), start(doze, NULL)};
    for (size_t i = 0; i < COUNT(threads); i++)
        join(threads[i]);
    finished();
}
