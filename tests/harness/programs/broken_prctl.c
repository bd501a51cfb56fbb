/* Stands for a library whose wrapper refuses what the kernel would allow. */
#include <errno.h>

int prctl(int option, ...)
{
    (void)option;
    errno = EINVAL;
    return -1;
}
