/* Shows the beacon of a process whose audits fail, from a process whose main thread has left. */
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../../../src/format/beacon.h"

static pthread_t main_thread;

static void *outlive_main(void *unused)
{
    pthread_join(main_thread, NULL);
    puts("ready");
    fflush(stdout);
    pause();
    return unused;
}

int main(void)
{
    void *address = (void *)(1UL << 36 | BEACON_LOW_BITS);
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE;
    pthread_t thread;
    main_thread = pthread_self();
    if (mmap(address, getpagesize(), PROT_NONE, flags, -1, 0) != address ||
        pthread_create(&thread, NULL, outlive_main, NULL) != 0)
        return 1;
    pthread_exit(NULL);
}
