/* Stands in for the markus command: reads a record, and says nothing of it. */
#include <stdio.h>

int main(void)
{
    while (getchar() != EOF)
        continue;
    return 0;
}
