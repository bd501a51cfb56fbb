/* Bugs in processes that are hard to hear from, and the many ways of starting a program. Each case
 * exits with 0, whatever becomes of its children. */
#include "filters.h"
#include "table.h"

#include <spawn.h>

enum { NOBODY = 65534 };

#ifdef OWN_MALLOC
void *malloc(size_t size)
{
    return map_anonymous(size + 1, MAP_PRIVATE);
}

void free(void *block)
{
    (void)block;
}
#endif

static void use_freed(void)
{
    volatile char *volatile block = filled(40, 1);
    free((char *)block);
    _exit(block[0] * 0);
}

static void in_child(void (*prepare)(void))
{
    pid_t child = fork();
    if (!child) {
        prepare();
        use_freed();
    }
    int status = wait_status(child);
    if (WIFEXITED(status))
        exit(WEXITSTATUS(status));
}

#define CHILD_THAT(name)    \
    static void name(void); \
    CASE(name)              \
    {                       \
        in_child(name);     \
    }                       \
    static void name(void)

CASE(bug)
{
    use_freed();
}

CASE(clean)
{
    free(filled(40, 1));
}

CHILD_THAT(drops_root)
{
    need(!setgid(NOBODY) && !setuid(NOBODY));
}

CHILD_THAT(drops_root_and_starts_again)
{
    drops_root();
    exec_self("bug", NULL);
}

CHILD_THAT(has_no_descriptors)
{
    closefrom(0);
    must(!setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, 0}));
}

CHILD_THAT(has_no_room_for_a_report)
{
    volatile char *volatile block = filled(40, 1);
    free((char *)block);
    must(!setrlimit(RLIMIT_AS, &(struct rlimit){0, 0}));
    _exit(block[0] * 0);
}

CHILD_THAT(changes_root)
{
    need(!chroot("."));
}

CHILD_THAT(is_sandboxed)
{
    static const int calls[] = {SYS_clone, SYS_execveat, SYS_socketpair, SYS_socket, SYS_ppoll};
    for (size_t i = 0; i < COUNT(calls); i++)
        filter_call(calls[i], ANY_USE, SECCOMP_RET_KILL_PROCESS);
    filter_call(SYS_openat, ANY_USE, SECCOMP_RET_ERRNO | EPERM);
}

CASE(outlives_its_parent)
{
    pid_t parent = getpid();
    if (fork())
        return;
    setsid();
    closefrom(0);
    await(getppid() != parent, nap(1));
    nap(200);
    use_freed();
}

CASE(leaves_a_daemon)
{
    if (!fork())
        for (;;)
            pause();
}

/* The argument is "WAY:PROGRAM". That program gets the argument "bug", and no environment. */
CASE(starts)
{
    char *way = strdup(case_argument), *path = strchr(way, ':');
    *path++ = '\0';
    char *argv[] = {path, "bug", NULL}, *none[] = {NULL}, command[4096];
    snprintf(command, sizeof command, "'%s' bug", path);
    clearenv();
    pid_t child = 0;
    if (!strcmp(way, "system")) {
        must(system(command) >= 0); // NOLINT(cert-env33-c)
    } else if (!strcmp(way, "popen")) {
        pclose(popen(command, "r")); // NOLINT(cert-env33-c)
    } else if (!strncmp(way, "posix_spawn", strlen("posix_spawn"))) {
        must(posix_spawn(&child, "/nowhere", NULL, NULL, argv, none) == ENOENT);
        must(!(strcmp(way, "posix_spawn") ? posix_spawnp : posix_spawn)(&child, path, NULL, NULL,
                                                                        argv, none));
    } else if (!(child = fork())) {
        must(execv("/nowhere", argv) < 0 && errno == ENOENT);
        if (!strcmp(way, "execve"))
            execve(path, argv, none);
        else if (!strcmp(way, "execvp"))
            execvp(path, argv);
        else if (!strcmp(way, "execl"))
            execl(path, path, "bug", NULL);
        else if (!strcmp(way, "fexecve"))
            fexecve(open(path, O_RDONLY), argv, none);
        else if (!strcmp(way, "syscall"))
            syscall(SYS_execve, path, argv, none);
        fail("cannot start it by %s", way);
    }
    if (child)
        wait_status(child);
}

static void do_nothing(void)
{
}

/* Prints the page faults that the parent takes in its first fork, and in its last. */
CASE(forks)
{
    enum { ROUNDS = 40 };
    for (int round = 1; round <= ROUNDS; round++) {
        for (size_t i = 0; i < 1000; i++)
            free(filled(i, 1));
        struct rusage before, after;
        getrusage(RUSAGE_SELF, &before);
        reap(fork_to(do_nothing), "the child");
        getrusage(RUSAGE_SELF, &after);
        if (round == 1 || round == ROUNDS)
            dprintf(STDOUT_FILENO, "%ld\n", after.ru_minflt - before.ru_minflt);
    }
}

/* Prints by how many KiB the page tables grow, which each fork copies, as a few blocks survive. */
CASE(forks_and_keeps_a_little)
{
    size_t before = status_bytes("VmPTE");
    for (int i = 1; i <= 100000; i++) {
        free(filled(40, 1));
        if (i % 500 == 0)
            opaque(filled(40, 1));
        if (i % 5000 == 0)
            reap(fork_to(do_nothing), "the child");
    }
    printf("%zu\n", (status_bytes("VmPTE") - before) / KIB);
}
