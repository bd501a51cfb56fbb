/* Memory is still reclaimed after the program has confined itself to an empty
 * directory, without /proc, and given up the right to open descriptors. */
#include "case.h"

int main(void)
{
    if (geteuid() != 0 && unshare(CLONE_NEWUSER))
        skip("neither root nor able to make a user namespace: %m");
    churn(100 * MIB);

    char name[] = "empty-XXXXXX", path[32];
    must(mkdtemp(name) && chdir(name) == 0);
    snprintf(path, sizeof path, "../%s", name);
    must(rmdir(path) == 0);
    if (chroot("."))
        skip("chroot: %m");
    churn_bounded();

    must(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, 0}) == 0);
    churn_bounded();
}
