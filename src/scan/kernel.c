#include "scan/kernel.h"

static bool always(void)
{
    return true;
}

#ifdef __x86_64__
static bool has_avx2(void)
{
    __builtin_cpu_init();
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2");
}

/* VBMI2 also rules out the early processors that 512-bit instructions slow down. */
static bool has_avx512(void)
{
    return has_avx2() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vbmi2");
}
#endif

const struct kernel kernels[KERNEL_COUNT] = {
    {"auto", NULL, NULL},
    {"scalar", always, kernel_scalar},
#ifdef __x86_64__
    {"avx2", has_avx2, kernel_avx2},
    {"avx512", has_avx512, kernel_avx512},
    {"neon", NULL, NULL},
#else
    {"avx2", NULL, NULL},          {"avx512", NULL, NULL},
    {"neon", always, kernel_neon},
#endif
};
