/* Stands in for the markus command: reads a record, and says nothing of it. */
#include <stdio.h>
#include <unistd.h>

int main(void)
{
    while (getchar() != EOF)
        continue;
#ifdef HANGS
    pause();
#endif
    return 0;
}
