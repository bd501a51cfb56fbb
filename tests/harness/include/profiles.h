/* Seccomp filters that treat every call of markus's as Docker's default profile does, and as
 * systemd's SystemCallFilter=@system-service does. Both list what they allow; these list the rest.
 */
#ifndef PROFILES_H
#define PROFILES_H

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

/* clang-format off */
static const int refused_by_both[] = {
    SYS_acct, SYS_bpf, SYS_clock_settime, SYS_delete_module, SYS_fanotify_init, SYS_finit_module,
    SYS_init_module, SYS_kexec_load, SYS_mount, SYS_open_by_handle_at, SYS_perf_event_open,
    SYS_pidfd_getfd, SYS_pivot_root, SYS_quotactl, SYS_reboot, SYS_setdomainname, SYS_sethostname,
    SYS_settimeofday, SYS_swapoff, SYS_swapon, SYS_syslog, SYS_umount2, SYS_vhangup,
};
static const int refused_by_docker[] = {
    SYS_add_key, SYS_get_mempolicy, SYS_io_uring_enter, SYS_io_uring_register, SYS_io_uring_setup,
    SYS_kcmp, SYS_keyctl, SYS_mbind, SYS_migrate_pages, SYS_move_pages, SYS_process_madvise,
    SYS_request_key, SYS_set_mempolicy, SYS_setns, SYS_unshare, SYS_userfaultfd,
};
static const int refused_by_systemd[] = {
    SYS_adjtimex, SYS_chroot, SYS_clock_adjtime, SYS_mincore, SYS_pkey_alloc, SYS_pkey_free,
    SYS_pkey_mprotect, SYS_ptrace, SYS_seccomp,
};
/* clang-format on */

static struct sock_filter profile_code[256];
static struct sock_fprog profile = {0, profile_code};

#define PROFILE_ADD(...) (profile_code[profile.len++] = (struct sock_filter)__VA_ARGS__)
#define PROFILE_ANSWER(calls, action) profile_answer(calls, sizeof(calls) / sizeof *(calls), action)

static inline void profile_answer(const int *calls, size_t count, unsigned action)
{
    for (size_t i = 0; i < count; i++) {
        PROFILE_ADD(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (unsigned)calls[i], 0, 1));
        PROFILE_ADD(BPF_STMT(BPF_RET | BPF_K, action));
    }
}

/* `name` is "docker" or "systemd". Returns whether the calling thread now has that filter. */
static inline bool profile_install(const char *name)
{
    const unsigned namespaces = CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC |
                                CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNET;
    static const int unreadable[] = {SYS_clone3};
    profile.len = 0;
    PROFILE_ADD(BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)));
    if (!strcmp(name, "docker")) {
        PROFILE_ANSWER(refused_by_both, SECCOMP_RET_ERRNO | EPERM);
        PROFILE_ANSWER(refused_by_docker, SECCOMP_RET_ERRNO | EPERM);
        PROFILE_ANSWER(unreadable, SECCOMP_RET_ERRNO | ENOSYS);
        PROFILE_ADD(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clone, 0, 3));
        PROFILE_ADD(BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[0])));
        PROFILE_ADD(BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, namespaces, 0, 1));
        PROFILE_ADD(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM));
    } else if (!strcmp(name, "systemd")) {
        PROFILE_ANSWER(refused_by_both, SECCOMP_RET_KILL_PROCESS);
        PROFILE_ANSWER(refused_by_systemd, SECCOMP_RET_KILL_PROCESS);
    } else {
        errno = EINVAL;
        return false;
    }
    PROFILE_ADD(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
    return !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
           !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &profile);
}

#endif
