/* Works when it is signalled, and prints "ready" at the start and after each piece of work.
 *   USR1  allocates 32 MiB that it keeps, then allocates and frees 64 MiB, audits, and sets ratio=9
 *   USR2  forks a child that obeys in its turn
 *   HUP   has another thread free a few blocks that stay pointed to, and audits */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "markus.h"

enum { BLOCK_BYTES = 1023, BLOCKS_PER_MIB = 1024 };

static void *volatile kept;

static void work(void)
{
    for (int i = 0; i < 32 * BLOCKS_PER_MIB; i++) {
        void **block = malloc(BLOCK_BYTES);
        *block = kept;
        kept = block;
    }
    for (int i = 0; i < 64 * BLOCKS_PER_MIB; i++)
        free(malloc(BLOCK_BYTES));
    __typeof__(&markus_set_option) set_option = dlsym(RTLD_DEFAULT, "markus_set_option");
    __typeof__(&markus_audit) audit = dlsym(RTLD_DEFAULT, "markus_audit");
    if (set_option && audit) {
        audit();
        set_option("ratio", "9");
    }
}

static void *volatile stale[32];
static pthread_barrier_t freed;

/* Too little for the thread to add to the heap's totals, while it lives. */
static void *free_a_little(void *unused)
{
    for (size_t i = 0; i < sizeof stale / sizeof *stale; i++)
        free(stale[i]);
    pthread_barrier_wait(&freed);
    for (;;)
        pause();
    return unused;
}

static void hold(void)
{
    pthread_t thread;
    for (size_t i = 0; i < sizeof stale / sizeof *stale; i++)
        stale[i] = malloc(BLOCK_BYTES);
    pthread_barrier_init(&freed, NULL, 2);
    pthread_create(&thread, NULL, free_a_little, NULL);
    pthread_barrier_wait(&freed);
    ((__typeof__(&markus_audit))dlsym(RTLD_DEFAULT, "markus_audit"))();
}

int main(int argc, char **argv)
{
    (void)argv;
    if (argc > 1) {
        work();
        return 0;
    }
    sigset_t orders;
    sigemptyset(&orders);
    sigaddset(&orders, SIGUSR1);
    sigaddset(&orders, SIGUSR2);
    sigaddset(&orders, SIGHUP);
    sigprocmask(SIG_BLOCK, &orders, NULL);
    for (int order;;) {
        puts("ready");
        fflush(stdout);
        sigwait(&orders, &order);
        if (order == SIGUSR1)
            work();
        else if (order == SIGHUP)
            hold();
        else
            fork();
    }
}
