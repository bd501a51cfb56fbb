/* Opens the library that is named, and frees a block that it allocates. */
#include <dlfcn.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    void *library = argc == 2 ? dlopen(argv[1], RTLD_NOW) : NULL;
    void *(*allocate)(size_t) = library ? (void *(*)(size_t))dlsym(library, "from_shared") : NULL;
    if (!allocate)
        return 1;
    free(allocate(100));
}
