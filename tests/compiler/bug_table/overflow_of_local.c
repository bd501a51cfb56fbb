/* A write that runs on for 16 bytes after an array on the stack. */
#include "bug.h"

int main(void)
{
    char name[OBJECT_BYTES];
    run_past(name, sizeof name);
}
