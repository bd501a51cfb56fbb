/* Carrying a pointer in one register through a short wait, gated or not. */
#ifndef WAITS_H
#define WAITS_H

#include "registers.h"
#include "world.h"
#include <linux/futex.h>
#include <poll.h>

static NOINLINE void carry_through_wait(word *from, word *to)
{
    static const sigset_t no_signals;
    struct timespec span = {0, (long)below(one_in(8) ? 8000000 : 500000)}, deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_nsec += span.tv_nsec;
    deadline = (struct timespec){deadline.tv_sec + deadline.tv_nsec / 1000000000,
                                 deadline.tv_nsec % 1000000000};
    sem_t empty;
    pthread_cond_t never = PTHREAD_COND_INITIALIZER;
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    int unchanging = 0;
    must(sem_init(&empty, 0, 0) == 0 && pthread_mutex_lock(&mutex) == 0);

    const struct held_call calls[] = {
        {nanosleep, {(long)&span}, 0},
        {ppoll, {0, 0, (long)&span}, 0},
        {sem_timedwait, {(long)&empty, (long)&deadline}, 0},
        {pthread_cond_timedwait, {(long)&never, (long)&mutex, (long)&deadline}, 0},
        {syscall, {SYS_futex, (long)&unchanging, FUTEX_WAIT_PRIVATE, 0, (long)&span}, 0},
        {pthread_mutex_timedlock, {(long)&mutex, (long)&deadline}, 0},
        {NULL, {(long)&span}, SYS_nanosleep},
        {NULL, {(long)&unchanging, FUTEX_WAIT_PRIVATE, 0, (long)&span}, SYS_futex},
        {NULL, {(long)&no_signals, 0, (long)&span, sizeof(long)}, SYS_rt_sigtimedwait},
    };
    word registers[HELD_REGISTERS] = {0};
    size_t kind = below(COUNT(calls)), chosen = below(HELD_REGISTERS);
    registers[chosen] = *from;
    *from = 0;
    call_holding(registers, &calls[kind]);
    check(registers[chosen], "wait %zu has overwritten register %zu", kind, chosen);
    *to = registers[chosen];
    registers[chosen] = 0;
    tally.waits++;
}

#endif
