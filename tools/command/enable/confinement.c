#include "confinement.h"

#include <string.h>
#include <sys/stat.h>

#include "block.h"
#include "common/support.h"
#include "common/wrappers.h"

#define MOVE "install markus in /usr or /usr/local"

/* The basic list of docs/manual/system-calls.md, under the groups that systemd has each call in.
 * Those of
 * "@default" are allowed unless they are named, and all are in "@system-service". */
static const struct {
    const char *group, *calls;
} basic_calls[] = {
    {"@default", "mmap munmap mprotect futex sched_yield clock_gettime getpid gettid rt_sigreturn "
                 "getrandom set_robust_list rseq exit"},
    {"@basic-io", "read pread64 write close"},
    {"@file-system", "openat newfstatat getdents64"},
    {"@process", "tgkill prctl clone clone3"},
    {"@signal", "rt_sigaction rt_sigprocmask rt_sigpending"},
    {"@system-service", "madvise"},
};

/* The first setting decides whether the filter lists what is allowed or what is denied, and each
 * later one overrides those before it. */
static bool filter_allows(const struct service *filter, const char *group, const char *call)
{
    bool allowed = *filter->settings->value == '~' || strcmp(group, "@default") == 0;
    for (size_t i = 0; i < filter->count; i++) {
        bool denies = *filter->settings[i].value == '~';
        for (char **word = words_of(filter->settings[i].value + denies); *word; word++) {
            (*word)[strcspn(*word, ":")] = '\0';
            if (is_called(*word, text_format("%s|%s|@system-service|@known", call, group)))
                allowed = !denies;
        }
    }
    return allowed;
}

static void allow_calls(const struct service *service, char **lines)
{
    struct service filter = service_select(service, "SystemCallFilter");
    char *missing = NULL;
    for (size_t i = 0; filter.count && i < COUNT_OF(basic_calls); i++)
        for (char **call = words_of(basic_calls[i].calls); *call; call++)
            if (!filter_allows(&filter, basic_calls[i].group, *call))
                text_append(&missing, "%s%s", missing ? " " : "", *call);
    if (missing)
        text_append(lines, BLOCK_REASON "the library makes these calls\nSystemCallFilter=%s\n",
                    missing);
}

static void keep_variables(const struct service *service, char **lines)
{
    char *others = NULL;
    bool ours = false;
    for (char **name = service_words(service, "UnsetEnvironment"); *name; name++) {
        if (strcmp(*name, "LD_PRELOAD") == 0 || strcmp(*name, "MARKUS_OPTIONS") == 0)
            ours = true;
        else
            text_append(&others, "%s\"%s\"", others ? " " : "",
                        text_replace(text_replace(*name, "\\", "\\\\"), "\"", "\\\""));
    }
    if (ours)
        text_append(lines, BLOCK_REASON "the unit would unset our variables\nUnsetEnvironment=\n");
    if (ours && others)
        text_append(lines, BLOCK_REASON "the rest of its list stays\nUnsetEnvironment=%s\n",
                    others);
}

/* The length of the longest of `paths` that is or holds `file`; -1 if none does. */
static int cover_of(char **paths, const char *file)
{
    int longest = -1;
    for (; *paths; paths++) {
        const char *path = *paths + strspn(*paths, "-+");
        int length = (int)strcspn(path, ":");
        while (length && path[length - 1] == '/')
            length--;
        if (strncmp(path, file, (size_t)length) == 0 && strchr("/", file[length]) &&
            length > longest)
            longest = length;
    }
    return longest;
}

static bool covers(const struct service *service, const char *key, const char *file)
{
    return cover_of(service_words(service, key), file) >= 0;
}

/* The part of the path that other users may not enter or read, or NULL. */
static const char *closed_part(const char *file)
{
    char *part = text_format("%s", file);
    struct stat status;
    for (char *slash; (slash = strrchr(part, '/')); *slash = '\0')
        if (stat(text_format("%s%s", target_root, part), &status) == 0 &&
            !(status.st_mode & (S_ISDIR(status.st_mode) ? S_IXOTH : S_IROTH)))
            return part;
    return NULL;
}

static const char *show_library(const struct service *service, const struct start *start,
                                char **lines)
{
    const char *library = start->library, *home = service_value(service, "ProtectHome");
    bool at_home = cover_of(words_of("/home /root /run/user"), library) >= 0 &&
                   service_is_on(service, "ProtectHome") && strcmp(home, "read-only") != 0;
    bool in_tmp = cover_of(words_of("/tmp /var/tmp"), library) >= 0 &&
                  (service_is_on(service, "PrivateTmp") || service_is_on(service, "DynamicUser"));
    bool own_root = service_value(service, "RootDirectory");
    if (service_value(service, "RootImage"))
        return "it runs inside its RootImage=; install and preload markus in there";
    if (at_home && strcmp(home, "tmpfs") != 0)
        return text_format("its ProtectHome= hides %s; " MOVE, library);
    if (covers(service, "InaccessiblePaths", library) ||
        covers(service, "InaccessibleDirectories", library))
        return text_format("its InaccessiblePaths= hides %s; install markus elsewhere", library);

    const char *hider = own_root                                          ? "RootDirectory"
                        : at_home                                         ? "ProtectHome"
                        : in_tmp                                          ? "PrivateTmp"
                        : covers(service, "TemporaryFileSystem", library) ? "TemporaryFileSystem"
                                                                          : NULL;
    if (hider)
        text_append(lines, BLOCK_REASON "%s= would hide the library\nBindReadOnlyPaths=-%s\n",
                    hider, library);
    else if (start->is_system && start->caller.user != 0 && closed_part(library))
        return text_format("its User= is kept out of %s; " MOVE, closed_part(library));
    int banned = cover_of(service_words(service, "NoExecPaths"), library);
    if (banned > cover_of(service_words(service, "ExecPaths"), library))
        text_append(lines, BLOCK_REASON "NoExecPaths= would refuse the library\nExecPaths=-%s%s\n",
                    own_root ? "+" : "", library);
    return NULL;
}

const char *confinement_admit(const struct service *service, const struct start *start,
                              char **lines)
{
    keep_variables(service, lines);
    allow_calls(service, lines);
    return show_library(service, start, lines);
}
