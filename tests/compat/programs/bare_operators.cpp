// Linked with -lmarkus and no C++ runtime, so that ours are the only operators that it has.
#include <dlfcn.h>

int main()
{
    if (!dlopen("libm.so.6", RTLD_NOW))
        return 1;
    int *volatile block = new int;
    delete block;
}
