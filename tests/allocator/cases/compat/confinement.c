/* A program that gives up privileges, /proc or resources stays protected, and gets memory back. */
#include "bystander.h"
#include "victims.h"
#include <grp.h>
#include <sys/prctl.h>
#include <sys/stat.h>

enum { NOBODY = 65534 };

static void become_nobody(void)
{
    need(setgroups(0, NULL) == 0 && setgid(NOBODY) == 0 && setuid(NOBODY) == 0);
}

/* glibc carries these calls to other threads by a signal. */
CASE(ids_change_during_audits)
{
    start_churning();
    for (int i = 0; i < 200; i++) {
        need(setegid(NOBODY) == 0 && seteuid(NOBODY) == 0);
        must(seteuid(0) == 0 && setegid(0) == 0);
    }
    become_nobody();
    stop_churning();
    expect_full_service();
}

/* Needs no privilege: the call is sent to every thread even if it changes nothing. */
CASE(same_id_is_set_during_audits)
{
    start_churning();
    for (int i = 0; i < 400; i++)
        must(setuid(getuid()) == 0);
    stop_churning();
    expect_full_service();
}

/* The change of id makes the process undumpable, and its files in /proc root's. */
CASE(user_changes_before_first_audit)
{
    become_nobody();
    expect_full_service();
    reap(fork_to(expect_full_service), "the child");
}

CASE(undumpable)
{
    churn(100 * MIB);
    if (geteuid() == 0)
        become_nobody();
    must(prctl(PR_SET_DUMPABLE, 0) == 0);
    expect_full_service();
    check(prctl(PR_GET_DUMPABLE) == 0, "the process became dumpable again");
}

static void gain_right_to_chroot(void)
{
    need(geteuid() == 0 || unshare(CLONE_NEWUSER) == 0);
}

static void enter_empty_root(void)
{
    must(mkdir("empty", 0755) == 0 && chdir("empty") == 0);
    need(chroot(".") == 0);
}

CASE(chroot_before_first_audit)
{
    gain_right_to_chroot();
    enter_empty_root();
    expect_full_service();
}

CASE(chroot_with_threads)
{
    gain_right_to_chroot();
    must(sem_init(&planted, 0, 0) == 0);
    start(sleep_with_locals, NULL);
    take(&planted);
    start_churning();
    enter_empty_root();
    closefrom(3);
    stop_churning();
    free_and_expect_no_reuse();
    expect_full_service();
}

CASE(mappings_change_after_chroot)
{
    gain_right_to_chroot();
    char *doomed = memset(map_anonymous(MIB, MAP_PRIVATE), 1, MIB);
    char *reserved = mmap(NULL, MIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    churn(100 * MIB);
    enter_empty_root();
    closefrom(3);

    must(munmap(doomed, MIB / 2) == 0 && mprotect(doomed + MIB / 2, MIB / 2, PROT_NONE) == 0);
    must(mprotect(reserved, PAGE, PROT_READ | PROT_WRITE) == 0);
    expect_held_in((word *)reserved);
    char *moved = mremap(map_anonymous(PAGE, MAP_PRIVATE), PAGE, 4 * MIB, MREMAP_MAYMOVE);
    must(moved != MAP_FAILED);
    expect_held_in((word *)(moved + 3 * MIB));
    expect_held_in(sbrk(4096));
    churn_bounded();
}

/* Audits read the lost pages blind, and no wrapper sees the call that brings them back. */
CASE_WITH(file_grows_back_after_chroot, "syscalls=basic")
{
    int file = scratch_file(MIB);
    word *place = mmap(NULL, MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE, file, 0);
    must(place != MAP_FAILED);
    place += MIB / 2 / sizeof *place;
    gain_right_to_chroot();
    enter_empty_root();
    must(ftruncate(file, 0) == 0);
    churn(100 * MIB);
    must(ftruncate(file, MIB) == 0);
    expect_held_in(place);
}

/* The call stops at the hole, before it has changed anything. */
CASE(mprotect_fails_after_chroot)
{
    char *pages = map_anonymous(2 * PAGE, MAP_PRIVATE);
    gain_right_to_chroot();
    enter_empty_root();
    churn(100 * MIB);
    must(munmap(pages, PAGE) == 0 && mprotect(pages, 2 * PAGE, PROT_NONE) == -1);
    expect_held_in((word *)(pages + PAGE));
}

static NOINLINE void expect_held_deep_in_stack(void)
{
    word locals[256 * KIB];
    expect_held_in(locals);
}

/* The main stack grows with no call that could be wrapped. */
CASE(stack_grows_after_chroot)
{
    gain_right_to_chroot();
    churn(100 * MIB);
    enter_empty_root();
    closefrom(3);
    expect_held_deep_in_stack();
}

CASE(fork_after_chroot)
{
    gain_right_to_chroot();
    churn(100 * MIB);
    enter_empty_root();
    reap(fork_to(expect_full_service), "the child");
}

CASE(no_descriptor_is_free)
{
    must(setrlimit(RLIMIT_NOFILE, &(struct rlimit){32, 32}) == 0);
    while (dup(STDIN_FILENO) >= 0)
        continue;
    expect_full_service();
}

static void *return_at_once(void *unused)
{
    return unused;
}

CASE(no_thread_can_start)
{
    static word globals[VICTIMS];
    pthread_t thread;
    if (geteuid() == 0)
        become_nobody();
    must(setrlimit(RLIMIT_NPROC, &(struct rlimit){0, 0}) == 0);
    need(pthread_create(&thread, NULL, return_at_once, NULL) == EAGAIN);
    churn_bounded();
    expect_held_in(globals);
}
