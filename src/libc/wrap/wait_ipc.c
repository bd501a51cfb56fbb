/* Waiting for semaphores, message queues and asynchronous I/O. */
#include "libc/wrap/waits.h"

#include "os/next.h"

#include <aio.h>
#include <semaphore.h>
#include <sys/msg.h>
#include <sys/sem.h>

EXPORT int sem_timedwait(sem_t *restrict semaphore, const struct timespec *restrict deadline)
{
    return RESUMED(FOREVER, NULL, NEXT(sem_timedwait)(semaphore, deadline));
}

EXPORT int sem_clockwait(sem_t *restrict semaphore, clockid_t clock,
                         const struct timespec *restrict deadline)
{
    return RESUMED(FOREVER, NULL, NEXT(sem_clockwait)(semaphore, clock, deadline));
}

EXPORT int semop(int id, struct sembuf *operations, size_t count)
{
    return RESUMED(FOREVER, NULL, NEXT(semop)(id, operations, count));
}

EXPORT int semtimedop(int id, struct sembuf *operations, size_t count,
                      const struct timespec *timeout)
{
    return RESUMED(timeout_from_timespec(timeout), NULL,
                   NEXT(semtimedop)(id, operations, count, wait_left(&wait, timeout)));
}

EXPORT ssize_t msgrcv(int id, void *message, size_t size, long type, int flags)
{
    return RESUMED(FOREVER, NULL, NEXT(msgrcv)(id, message, size, type, flags));
}

EXPORT int msgsnd(int id, const void *message, size_t size, int flags)
{
    return RESUMED(FOREVER, NULL, NEXT(msgsnd)(id, message, size, flags));
}

EXPORT int aio_suspend(const struct aiocb *const list[], int count,
                       const struct timespec *restrict timeout)
{
    /* glibc makes the system call below arrays with this much for each request. */
    enum { STACK_BYTES_EACH = 5 * sizeof(void *) };
    struct wait wait;
    wait_begins(&wait, timeout_from_timespec(timeout), NULL);
    interruption.frame = wait.frame -= count > 0 ? (size_t)count * STACK_BYTES_EACH : 0;
    int result;
    do
        result = NEXT(aio_suspend)(list, count, wait_left(&wait, timeout));
    while (wait_resumes(&wait, is_interrupted(result)));
    return result;
}

EXPORT int aio_suspend64(const struct aiocb64 *const list[], int count,
                         const struct timespec *restrict timeout)
{
    return aio_suspend((const struct aiocb *const *)list, count, timeout);
}
