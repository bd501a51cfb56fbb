/* Allocates only through libc, so that nothing in it names a function of the library. */
#include <stdio.h>

int main(void)
{
    for (int i = 0; i < 20000; i++) {
        FILE *file = fmemopen(NULL, 1000, "w+");
        if (!file || fclose(file) != 0)
            return 1;
    }
    return 0;
}
