/* Parent and child both write to the heap after a fork, while another thread holds a FILE's lock.
 * Neither sees the other's writes, not even those that glibc makes before the fork handlers. */
#include "case.h"

#include <pthread.h>
#include <semaphore.h>
#include <sys/wait.h>
#include <unistd.h>

enum { COUNT = 3000 };
static char *blocks[COUNT];
static FILE *file;
static sem_t locked, finished;

static size_t size_of(int i)
{
    return i % 500 ? 1 + i % 300 : 200000;
}

static void replace(char expected, char value)
{
    for (int i = 0; i < COUNT; i++) {
        CHECK(blocks[i][0] == expected && blocks[i][size_of(i) - 1] == expected);
        if (i % 2) {
            free(blocks[i]);
            blocks[i] = malloc(size_of(i));
        }
        memset(blocks[i], value, size_of(i));
    }
}

static void *hold_lock(void *unused)
{
    flockfile(file);
    sem_post(&locked);
    while (sem_wait(&finished))
        continue;
    funlockfile(file);
    return unused;
}

int main(void)
{
    alarm(60);
    for (int i = 0; i < COUNT; i++)
        blocks[i] = calloc(1, size_of(i));
    pthread_t thread;
    sem_init(&locked, 0, 0);
    sem_init(&finished, 0, 0);
    CHECK((file = fopen("/dev/null", "r")) && !pthread_create(&thread, NULL, hold_lock, NULL));
    while (sem_wait(&locked))
        continue;

    for (char round = 0; round < 10; round++) {
        pid_t child = fork();
        CHECK(child >= 0);
        replace(round, child ? round + 1 : 99);
        if (!child)
            _exit(0);
        int status;
        CHECK(waitpid(child, &status, 0) == child && status == 0);
        CHECK(ftrylockfile(file) != 0);
    }
    replace(10, 0);
    sem_post(&finished);
    CHECK(!pthread_join(thread, NULL));
}
