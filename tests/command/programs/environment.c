/* Prints its environment. */
#include <stdio.h>

int main(int argc, char **argv)
{
    for (char **variable = argv + argc + 1; *variable; variable++)
        puts(*variable);
    return 0;
}
