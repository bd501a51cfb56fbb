/* Leaves a freed block in a global and another in a live block, and frees enough for audits. */
#include "case.h"

static void *volatile global;
static void *volatile *volatile holder;

int main(void)
{
    global = filled(48, 1);
    holder = filled(32, 0);
    holder[1] = filled(4000, 2);
    free(global);
    free(holder[1]);
    churn(8 * MIB);
}
