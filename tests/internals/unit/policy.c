/* The policy alone, as a library for test_policy.py. */
#include "policy/plan.h"

static struct lessons lessons;
static struct plan last_plan;

void forget(void)
{
    lessons = (struct lessons){NO_LESSONS_YET};
}

void plan(const struct facts *facts, unsigned answer[4])
{
    last_plan = policy_plan(&lessons, facts);
    answer[0] = last_plan.urgency;
    answer[1] = last_plan.markers;
    answer[2] = last_plan.rounds;
    answer[3] = last_plan.young;
}

void learn(const struct facts *facts, const struct outcome *outcome)
{
    policy_learn(&lessons, facts, last_plan, outcome);
}
