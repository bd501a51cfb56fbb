/* Prints the value of each option that is named. With -DDEFAULTS='"..."' it has its
 * own defaults. */
#include "case.h"
#include <markus.h>

#ifdef DEFAULTS
const char *markus_default_options(void)
{
    return DEFAULTS;
}
#endif

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        char value[4096];
        must(markus_get_option(argv[i], value, sizeof value) == 0);
        puts(value);
    }
}
