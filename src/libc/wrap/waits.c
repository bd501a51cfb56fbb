#include "libc/wrap/waits.h"

#include <pthread.h>
#include <string.h>
#include <sys/single_threaded.h>

/* The kernel's signal set is the first word of glibc's. */
static uint64_t first_word_of(const sigset_t *set)
{
    uint64_t word;
    memcpy(&word, set, sizeof word);
    return word;
}

static const sigset_t *set_from_word(sigset_t *set, uint64_t word)
{
    memset(set, 0, sizeof *set);
    return memcpy(set, &word, sizeof word);
}

void wait_holds_signals(struct wait *wait)
{
    if (__libc_single_threaded && !wait->holding) /* nobody could stop us */
        return;
    interruption.function = 0;
    uint64_t mask = sys_signal_mask(SIG_BLOCK, HELD_SIGNALS);
    interruption.stack = 0;
    if (!wait->holding)
        set_from_word(&wait->mask, mask);
    wait->holding = true;
}

bool wait_resumes_slow(struct wait *wait, bool cut_short)
{
    bool by_us = cut_short && wait->frame - interruption.stack <= CALL_DEPTH_BYTES;
    if (interruption.signals_held) {
        set_from_word(&wait->mask, interruption.mask);
        interruption.signals_held = false;
        wait->holding = true;
    }
    if (by_us && wait->maskable && !wait->holding && interruption_may_hold())
        wait_holds_signals(wait);
    interruption.stack = 0;
    interruption.frame = by_us ? wait->frame : wait->outer_frame;
    int saved_errno = errno;
    if (!by_us && wait->holding)
        sys_signal_mask(SIG_SETMASK, first_word_of(&wait->mask));
    errno = by_us ? wait->errno_before : saved_errno;
    wait->resumed = true;
    return by_us;
}

uint64_t timeout_from_timespec(const struct timespec *timeout)
{
    const time_t longest_s = (time_t)1 << 33; /* centuries */
    if (!timeout || timeout->tv_sec < 0 || timeout->tv_sec > longest_s ||
        (uint64_t)timeout->tv_nsec >= NS_PER_S)
        return FOREVER;
    return (uint64_t)timeout->tv_sec * NS_PER_S + (uint64_t)timeout->tv_nsec;
}

const struct timespec *wait_left(struct wait *wait, const struct timespec *original)
{
    if (!wait->resumed || wait->deadline_ns == FOREVER)
        return original;
    wait->left = timespec_from_ns(excess(wait->deadline_ns, now_ns()));
    return &wait->left;
}

int wait_left_ms(const struct wait *wait, int original)
{
    if (!wait->resumed || wait->deadline_ns == FOREVER)
        return original;
    return (int)((excess(wait->deadline_ns, now_ns()) + NS_PER_MS - 1) / NS_PER_MS);
}

const sigset_t *without_our_signal(const sigset_t *set, sigset_t *scratch)
{
    if (!set || !(first_word_of(set) & SIGNAL_BIT(SIGNAL_SETXID)))
        return set;
    return set_from_word(scratch, first_word_of(set) & ~SIGNAL_BIT(SIGNAL_SETXID));
}

const sigset_t *wait_mask(struct wait *wait, const sigset_t *own)
{
    if (!own && !wait->holding)
        return NULL;
    pthread_testcancel(); /* or the call would act on it with our signal blocked */
    wait_holds_signals(wait);
    return own ? without_our_signal(own, &wait->scratch) : &wait->mask;
}
