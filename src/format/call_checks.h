/* What the library offers to the checked calls, which are linked into each compiled module. */
#ifndef MARKUS_FORMAT_CALL_CHECKS_H
#define MARKUS_FORMAT_CALL_CHECKS_H

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <wchar.h>

/* markus_rt_call_checks. Until the library has started, `protections` is 0 and the rest unusable.
 */
struct call_checks {
    unsigned protections;

    /* Each reports an access that a protection forbids. The second is for memory that goes to the
     * kernel, where a bad page raises no signal. */
    void (*range)(const void *start, size_t size, bool write);
    void (*transfer)(const void *start, size_t size, bool write);

    /* How many bytes from `start` on lie in its object, or SIZE_MAX if no protection knows. */
    size_t (*room)(const void *start);

    /* For measuring operands. Called by name, these would reach the mocks of `--wrap`. */
    size_t (*strnlen)(const char *, size_t);
    size_t (*wcsnlen)(const wchar_t *, size_t);
    size_t (*strcspn)(const char *, const char *);
    void *(*memchr)(const void *, int, size_t);
    wint_t (*towlower)(wint_t);
    int (*vsnprintf)(char *, size_t, const char *, va_list);
};

extern __attribute__((visibility("default"))) struct call_checks markus_rt_call_checks;

#endif
