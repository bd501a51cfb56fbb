/* A program that has allocated little and started no thread is single-threaded,
 * as unshare(CLONE_NEWUSER) demands. So is a fresh child of a busy process. */
#include "case.h"

static void enter_namespace(const char *who)
{
    churn(64 * KIB);
    if (unshare(CLONE_NEWUSER) == 0)
        return;
    if (errno != EINVAL || access("/proc/self/ns/user", F_OK))
        skip("user namespaces are not available: %m");
    fail("unshare() gave EINVAL: the %s has a hidden thread", who);
}

static void map_to_root(const char *path, const char *format, int id)
{
    FILE *file = fopen(path, "w");
    if (!file || fprintf(file, format, id) < 0 || fclose(file))
        skip("cannot write %s: %m", path);
}

int main(void)
{
    int uid = geteuid(), gid = getegid();
    enter_namespace("new process");
    map_to_root("/proc/self/setgroups", "deny", 0);
    map_to_root("/proc/self/uid_map", "0 %d 1", uid);
    map_to_root("/proc/self/gid_map", "0 %d 1", gid);
    churn_bounded();

    pid_t child = fork();
    if (child == 0) {
        enter_namespace("new child");
        churn_bounded();
        _exit(0);
    }
    reap(child, "the child");
}
