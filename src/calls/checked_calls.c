/* The wrappers that checked_calls.def lists. Each checks what the call will touch, and then makes
 * it by its public name, which the linker binds as it would have for the caller. A length is worked
 * out only if some protection needs it. */
#include "calls/format_check.h"
#include "calls/operands.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <locale.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>
#include <wchar.h>

#define TOUCHES(start, size, write) \
    (unlikely(check_is_needed(start)) ? check_range(start, size, write) : (void)0)
#define READS(start, size) TOUCHES(start, size, false)
#define WRITES(start, size) TOUCHES(start, size, true)
#define COPIES(to, from, size) (READS(from, size), WRITES(to, size))
#define SENDS(from, size) check_transfer(from, size, false)
#define RECEIVES(to, size) check_transfer(to, size, true)
#define WROTE(to, size) check_transfer(to, size, true) /* a red zone no longer shows */
#define USES(file) READS(file, 1)

/* Sizes in bytes, of narrow or wide text with its terminator. */
#define LENGTH(s, most) text_length(s, sizeof *(s), most)
#define TEXT(s) ((LENGTH(s, SIZE_MAX) + 1) * sizeof *(s))
#define TEXT_UP_TO(s, n) (min_size(LENGTH(s, n) + 1, n) * sizeof *(s))
#define THROUGH(start, last) ((size_t)((const char *)((last) + 1) - (const char *)(start)))
#define POSITIVE(n) ((n) > 0 ? (size_t)(n) : 0)

#define READS_TEXT(s) READS(s, TEXT(s))
#define SEARCHED(s, found) READS(s, (found) != NULL ? THROUGH(s, found) : TEXT(s))
#define CONVERTS(s, end) (READS(s, sizeof *(s)), WRITES(end, sizeof *(end)))
#define FORMATS(format, rest) markus_check_format(format, sizeof *(format), rest)
#define PRINTS_TO(to, most) WRITES(to, bytes_printed(to, most, format, rest))
#define SCANS(s, format) (READS_TEXT(s), READS_TEXT(format))

/* The kernel cuts the peer's address to the length that it is given, which may be 0. */
#define AWAITS_PEER(peer, length)                          \
    size_t peer_room = (peer) && (length) ? *(length) : 0; \
    RECEIVES(peer, peer_room > 0)
#define GOT_PEER(peer, length) \
    WROTE(peer, result >= 0 && peer_room ? min_size(peer_room, *(length)) : 0)
#define COMPARES(a, b, most, any_case)                      \
    if (unlikely(check_is_needed(a) || check_is_needed(b))) \
    check_compared(a, b, most, sizeof *(a), any_case)

static size_t bytes_through(const void *start, int byte, size_t most)
{
    const char *found = library.memchr(start, byte, most);
    return found ? THROUGH(start, found) : most;
}

static wint_t character_at(const void *text, size_t index, size_t unit, bool any_case)
{
    if (unit == 1) {
        unsigned char narrow = ((const unsigned char *)text)[index];
        return any_case ? (wint_t)(*__ctype_tolower_loc())[narrow] : narrow;
    }
    wint_t wide = ((const wint_t *)text)[index];
    return any_case ? library.towlower(wide) : wide;
}

static inline void check_compared(const void *a, const void *b, size_t most, size_t unit,
                                  bool any_case)
{
    size_t length = 0;
    while (length < most) {
        wint_t character = character_at(a, length, unit, any_case);
        if (character != character_at(b, length++, unit, any_case) || !character)
            break;
    }
    READS(a, length * unit);
    READS(b, length * unit);
}

/* Programs do claim more room than they have, and use less. Only then is the text made twice. */
static size_t bytes_printed(const char *to, size_t most, const char *format, va_list arguments)
{
    if (most <= library.room(to))
        return most == SIZE_MAX ? 1 : most;
    int saved_errno = errno;
    va_list copy;
    va_copy(copy, arguments);
    FORMATS(format, copy);
    int length = library.vsnprintf(NULL, 0, format, copy);
    va_end(copy);
    errno = saved_errno;
    return min_size(POSITIVE(length) + 1, most);
}

/* A list that is missing or too long is for the kernel to refuse. */
static void check_parts(const struct iovec *parts, size_t count, bool write)
{
    if (!parts || count > IOV_MAX)
        return;
    READS(parts, count * sizeof *parts);
    for (size_t i = 0; i < count; i++)
        check_transfer(parts[i].iov_base, parts[i].iov_len, write);
}

static void check_message(const struct msghdr *message, bool write)
{
    if (!message)
        return;
    TOUCHES(message, sizeof *message, write);
    TOUCHES(message->msg_name, message->msg_namelen, write);
    TOUCHES(message->msg_control, message->msg_controllen, write);
    check_parts(message->msg_iov, message->msg_iovlen, write);
}

/* Stands for void, so that every call has a result. */
#define NOTHING int

/* The call goes by a name of ours for the symbol: the headers lack the fortified forms, and the
 * compiler must not treat it as a builtin. */
#define CHECKED(type, name, parameters, arguments, before, after) \
    type unchecked_##name parameters __asm__(#name);              \
    type markus_rt_##name parameters                              \
    {                                                             \
        before;                                                   \
        type result = unchecked_##name arguments;                 \
        after;                                                    \
        return result;                                            \
    }

#define CHECKED_VARIADIC(type, name, parameters, checks) \
    void markus_rt_before_##name parameters              \
    {                                                    \
        va_list rest;                                    \
        va_start(rest, format);                          \
        checks;                                          \
        va_end(rest);                                    \
    }

#pragma GCC diagnostic ignored "-Wunused-parameter" /* of a variadic call */
#include "format/checked_calls.def"
