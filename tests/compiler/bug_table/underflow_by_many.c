/* A write to the 200 bytes before a block. */
#include "bug.h"

int main(void)
{
    overrun(100, -200, 200);
}
