/* Plugins that differ only in ROOM have the same code addresses, and different frames. */
#include <stdlib.h>

#ifndef ROOM
#define ROOM 256
#endif

char *work(char *also)
{
    volatile char room[ROOM];
    room[0] = 0;
    char *volatile block = malloc(32);
    free(block);
    free(also);
    room[1] = room[0];
    return block; // NOLINT(clang-analyzer-unix.Malloc)
}

#ifdef EARLY_BUG
__attribute__((constructor)) static void use_freed_early(void)
{
    exit(*(volatile char *)work(NULL) * 0);
}
#endif
