/* Succeeds if the kernel can track written pages, judged without asking the library. */
#include "kernel_features.h"
#include <sys/prctl.h>

int main(void)
{
    need(prctl(PR_GET_SECCOMP) == 0);
    open_userfaultfd(FEATURE_WP_ASYNC);
}
