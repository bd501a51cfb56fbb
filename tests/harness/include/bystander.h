/* A second thread that keeps audits coming while the case does something else. */
#ifndef BYSTANDER_H
#define BYSTANDER_H

#include "case.h"

static atomic_bool bystander_done;
static pthread_t bystander;

static inline void *churn_until_done(void *unused)
{
    do
        churn(16 * MIB);
    while (!bystander_done);
    return unused;
}

static inline void start_churning(void)
{
    bystander_done = false;
    bystander = start(churn_until_done, NULL);
}

static inline void stop_churning(void)
{
    bystander_done = true;
    join(bystander);
}

#endif
