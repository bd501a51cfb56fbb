/* A program that was linked before 2003 has condition variables of another kind. */
#include "case.h"

#ifdef __x86_64__
__asm__(".symver pthread_cond_wait, pthread_cond_wait@GLIBC_2.2.5\n"
        ".symver pthread_cond_timedwait, pthread_cond_timedwait@GLIBC_2.2.5\n"
        ".symver pthread_cond_signal, pthread_cond_signal@GLIBC_2.2.5");
#endif

static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static atomic_int waiting, woken;

static void *await_change(void *deadline)
{
    pthread_mutex_lock(&mutex);
    waiting++;
    must(!(errno = deadline ? pthread_cond_timedwait(&changed, &mutex, deadline)
                            : pthread_cond_wait(&changed, &mutex)));
    woken++;
    pthread_mutex_unlock(&mutex);
    return NULL;
}

int main(void)
{
    start(await_change, NULL);
    start(await_change, &(struct timespec){time(NULL) + 100000, 0});
    await(waiting == 2, nap(1));
    churn_bounded();
    pthread_mutex_lock(&mutex);
    pthread_cond_signal(&changed);
    pthread_cond_signal(&changed);
    pthread_mutex_unlock(&mutex);
    await(woken == 2, nap(1));
}
