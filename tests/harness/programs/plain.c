/* Says that it ran. With an argument, it then waits to be ended. */
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    (void)argv;
    puts("ready");
    fflush(stdout);
    if (argc > 1)
        pause();
    return 0;
}
