/* A write to the byte after a block. */
#include "bug.h"

int main(void)
{
    overrun(100, 100, 1);
}
