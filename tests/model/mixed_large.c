/* Mixes blocks that keep their pages in free with blocks that lose them, and prints the number of
 * mappings after each third of the run. */
#include "case.h"

static size_t count_mappings(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    must(maps);
    size_t lines = 0;
    for (int letter; (letter = getc(maps)) != EOF;)
        lines += letter == '\n';
    fclose(maps);
    return lines;
}

int main(void)
{
    static void *live[16];
    for (int third = 0; third < 3; third++) {
        for (int i = 0; i < 3000; i++) {
            void **slot = &live[(size_t)random() % COUNT(live)];
            free(*slot);
            *slot = filled(40 * KIB + (size_t)random() % (i % 8 ? 160 * KIB : 3 * MIB), 1);
        }
        printf("%zu\n", count_mappings());
    }
    return 0;
}
