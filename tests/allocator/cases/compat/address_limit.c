/* Under a 2 GiB address-space limit a program starts, can use half of it, and
 * can cycle far more than the limit through small and large blocks. */
#include "case.h"

int main(int argc, char **argv)
{
    if (argc == 1 || strcmp(argv[1], "limited") != 0) {
        must(setrlimit(RLIMIT_AS, &(struct rlimit){2 * GIB, 2 * GIB}) == 0);
        exec_self("limited", NULL);
    }
    churn_bounded();

    void *own = mmap(NULL, 512 * MIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    check(own != MAP_FAILED, "the allocator left no room for a 512 MiB mapping");
    char *kept = opaque(malloc(512 * MIB));
    check(kept, "malloc() refused 512 MiB");

    for (int turn = 0; turn < 500; turn++) {
        char *block = malloc(16 * MIB);
        check(block, "out of address space after freeing %d MiB of large blocks", turn * 16);
        block[0] = block[16 * MIB - 1] = 1;
        free(opaque(block));
    }
    errno = 0;
    check(!opaque(malloc(3 * GIB)), "malloc() went past the limit");
    check(errno == ENOMEM, "a refused malloc() left errno at %d", errno);
    free(kept);
    churn(100 * MIB);
}
