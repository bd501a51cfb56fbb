/* A plugin that passes a block between the C library and its own code, and overflows if asked. */
#include <stdlib.h>
#include <string.h>

int work(int excess)
{
    char *volatile copy = strdup("text");
    copy[4 + excess] = 0;
    free(copy);
    return 0;
}
