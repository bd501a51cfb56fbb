/* A write to the byte before a block. */
#include "bug.h"

int main(void)
{
    overrun(100, -1, 1);
}
