/* A write that runs on for 200 bytes after a block. */
#include "bug.h"

int main(void)
{
    overrun(100, 100, 200);
}
