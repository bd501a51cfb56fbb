#include <stddef.h>

void *from_shared(size_t size);

void *from_archive(size_t size)
{
    return from_shared(size);
}
