/* Asking whether the kernel has seccomp filters installs none, and must not cost the tracker. */
#include "table.h"
#include <linux/seccomp.h>
#include <markus.h>
#include <sys/prctl.h>

static uint64_t concurrent_audits_after_one(void)
{
    struct markus_stats stats;
    churn(MIB);
    must(markus_audit() == 0);
    markus_get_stats(&stats, sizeof stats);
    return stats.concurrent_audits;
}

CASE_WITH(is_no_filter, "audit=concurrent")
{
    uint64_t before = concurrent_audits_after_one();
    need(before > 0);
    must(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, NULL) == -1);
    check(concurrent_audits_after_one() > before, "the probe was taken for a filter");
}
