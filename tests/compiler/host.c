/* host LIBRARY EXCESS [deep]: opens the library, and calls its function `work`. */
#include <dlfcn.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    void *library = argc > 2 ? dlopen(argv[1], RTLD_NOW | (argc > 3 ? RTLD_DEEPBIND : 0)) : NULL;
    int (*work)(int) = library ? (int (*)(int))dlsym(library, "work") : NULL;
    return work ? work(argv[2][0] - '0') : 1;
}
