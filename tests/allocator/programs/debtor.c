/* One thread frees faster than audits can follow, while a thread named "light" frees a little. */
#include "bystander.h"

#include <sys/prctl.h>

static _Atomic size_t heavy_rounds;

static void *free_a_little(void *unused)
{
    must(!prctl(PR_SET_NAME, "light"));
    for (size_t seen = 0; !bystander_done; nap(1))
        for (; seen < heavy_rounds; seen++)
            free(filled(40 * KIB, 1));
    return unused;
}

int main(void)
{
    pthread_t light = start(free_a_little, NULL);
    for (; heavy_rounds < 100; heavy_rounds++)
        churn(6 * MIB);
    bystander_done = true;
    join(light);
    return 0;
}
