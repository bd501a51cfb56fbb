/* Runs a program under a seccomp filter that refuses mremap. */
#include "filters.h"

int main(int argc, char **argv)
{
    filter_call(SYS_mremap, ANY_USE, SECCOMP_RET_ERRNO | EPERM);
    must(argc > 1 && execv(argv[1], argv + 1) == 0);
}
