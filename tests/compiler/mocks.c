/* Stand-ins for functions of the C library, which count their calls. NAME gives each its name. */
#include <stddef.h>

#ifndef NAME
#define NAME(function) function
#endif

int mocked;

long NAME(write)(int fd, const void *from, size_t size)
{
    (void)fd, (void)from, (void)size;
    return mocked += 1;
}

char *NAME(strdup)(const char *text)
{
    mocked += 10;
    return (char *)text;
}

int NAME(dprintf)(int fd, const char *format, ...)
{
    (void)fd, (void)format;
    return mocked += 100;
}
