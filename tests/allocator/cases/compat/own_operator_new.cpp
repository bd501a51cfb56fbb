// A program may replace only plain new and unsized delete. The array and sized forms that it
// leaves to the library must then reach its replacements.
#include "case.h"
#include <new>

#ifndef __clang__
#pragma GCC diagnostic ignored "-Wsized-deallocation"
#endif

enum { HEADER = 32 };
static long outstanding;

void *operator new(size_t size)
{
    outstanding++;
    return static_cast<char *>(filled(size + HEADER, 0)) + HEADER;
}

void operator delete(void *p) noexcept
{
    if (!p)
        return;
    outstanding--;
    free(static_cast<char *>(p) - HEADER);
}

int main()
{
    long before = outstanding;
    void *array = opaque(::operator new[](100));
    void *quiet = opaque(::operator new(100, std::nothrow));
    check(outstanding == before + 2, "new[] or nothrow new went around the program's own new");
    ::operator delete[](array);
    ::operator delete (quiet, size_t{100});
    check(outstanding == before, "delete[] or sized delete went around the program's own delete");
}
