/* Kernel interfaces that are newer than some distributions' headers. */
#ifndef KERNEL_FEATURES_H
#define KERNEL_FEATURES_H

#include "case.h"
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>

enum { GUARD_INSTALL = 102, GUARD_REMOVE = 103 };
enum { USER_MODE_ONLY = 1, FEATURE_WP_UNPOPULATED = 1 << 13, FEATURE_WP_ASYNC = 1 << 15 };

/* A userfaultfd with these features, or the case is skipped. */
static inline int open_userfaultfd(uint64_t features)
{
    int faults = (int)syscall(SYS_userfaultfd, O_CLOEXEC | USER_MODE_ONLY);
    struct uffdio_api api = {.api = UFFD_API, .features = features};
    need(faults >= 0 && ioctl(faults, UFFDIO_API, &api) == 0);
    return faults;
}

static inline int register_faults(int faults, const volatile void *start, size_t size, int mode)
{
    struct uffdio_register request = {.range = {(uintptr_t)start, size}, .mode = mode};
    return ioctl(faults, UFFDIO_REGISTER, &request);
}

#endif
