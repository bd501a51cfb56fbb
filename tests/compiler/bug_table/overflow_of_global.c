/* A write that runs on for 16 bytes after a global array. */
#include "bug.h"

static char name[OBJECT_BYTES] = "name";

int main(void)
{
    run_past(name, sizeof name);
}
