/* One thread runs out of memory under a lock of the loader's, while another has to start our
 * threads, which takes that lock. Here the lock is one that the program's calloc takes. */
#include "case.h"
#include "markus.h"

void *__libc_calloc(size_t, size_t);

static pthread_mutex_t loader_lock = PTHREAD_MUTEX_INITIALIZER;
static __thread bool is_starter;
static sem_t starter_waits;

void *calloc(size_t count, size_t size)
{
    if (is_starter) {
        sem_post(&starter_waits);
        pthread_mutex_lock(&loader_lock);
        pthread_mutex_unlock(&loader_lock);
    }
    return __libc_calloc(count, size);
}

static void *audit(void *unused)
{
    is_starter = true;
    must(markus_audit() == 0);
    return unused;
}

int main(void)
{
    sem_init(&starter_waits, 0, 0);
    pthread_mutex_lock(&loader_lock);
    pthread_t starter = start(audit, NULL);
    take(&starter_waits);
    must(setrlimit(RLIMIT_AS, &(struct rlimit){16 * GIB, RLIM_INFINITY}) == 0);
    must(!opaque(malloc(32 * GIB)));
    pthread_mutex_unlock(&loader_lock);
    join(starter);
}
