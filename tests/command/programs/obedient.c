/* Works when it is signalled, and prints "ready" at the start and after each piece of work.
 *   USR1  allocates 32 MiB that it keeps, then allocates and frees 64 MiB, audits, and sets ratio=9
 *   USR2  forks a child that obeys in its turn */
#include <dlfcn.h>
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
    sigprocmask(SIG_BLOCK, &orders, NULL);
    for (int order;;) {
        puts("ready");
        fflush(stdout);
        sigwait(&orders, &order);
        if (order == SIGUSR1)
            work();
        else
            fork();
    }
}
