/* A write that runs on for 64 KiB after a block of 100 KiB. */
#include "bug.h"

int main(void)
{
    overrun(100 * KIB, 100 * KIB, 64 * KIB);
}
