#include "program.h"

#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "configuration.h"
#include "elf_file.h"
#include "own_pools.h"
#include "support.h"

/* The kernel's limits on "#!" lines, and on scripts that interpret scripts. */
enum { SCRIPT_LINE_MAX = 256, SCRIPT_DEPTH_MAX = 5 };

/* A program that is linked with the library needs no preload. */
static bool links_markus(const char *path)
{
    SCOPED_ELF struct elf_file elf = elf_open(path);
    return elf_has_archive_note(&elf) || elf_names(&elf, DT_NEEDED, "libmarkus.so");
}

/* Each of these either refuses to start behind a preload, or stops finding what it looks for. */
static bool has_sanitizer(const struct elf_file *elf)
{
    static const char *const sanitizers[] = {"asan", "hwasan", "lsan", "msan", "tsan"};
    bool found = false;
    for (size_t i = 0; i < COUNT_OF(sanitizers) && !found; i++) {
        SCOPED char *of_gcc = text_format("lib%s.", sanitizers[i]);
        SCOPED char *of_clang = text_format("libclang_rt.%s", sanitizers[i]);
        SCOPED char *built_in = text_format("__%s_init", sanitizers[i]);
        found = elf_names(elf, DT_NEEDED, of_gcc) || elf_names(elf, DT_NEEDED, of_clang) ||
                elf_exports(elf, built_in);
    }
    return found;
}

struct obstacle {
    const char *words; /* NULL if there is none */
    bool breaks;       /* a preload would do harm */
};

static struct obstacle file_obstacle(const char *path)
{
    SCOPED_ELF struct elf_file elf = elf_open(path);
    if (elf.status == ELF_FOREIGN)
        return (struct obstacle){"is built for another architecture", true};
    if (elf.status != ELF_NATIVE)
        return (struct obstacle){0};
    const char *loader = elf_interpreter(&elf);
    if (!loader && !elf_names(&elf, DT_SONAME, "ld-linux"))
        return (struct obstacle){"is statically linked", false};
    if (loader && text_starts_with(path_name(loader), "ld-musl"))
        return (struct obstacle){"uses musl, and markus needs glibc", true};
    if (has_sanitizer(&elf))
        return (struct obstacle){"is built with a sanitizer, which needs a malloc of its own",
                                 true};
    /* The library adopts Firefox's allocator, and no other. */
    if (elf_exports(&elf, "malloc") && !elf_exports(&elf, "moz_arena_malloc") &&
        !elf_has_archive_note(&elf))
        return (struct obstacle){"has a malloc of its own", false};
    return (struct obstacle){0};
}

const char *program_obstacle(const char *path)
{
    return file_obstacle(path).words;
}

/* The loader ignores LD_PRELOAD when starting a program raises privileges. *raised says whether it
 * would for this caller. */
static const char *privilege_obstacle(const char *path, const struct caller *caller, bool *raised)
{
    struct stat status;
    struct statvfs mount;
    if (stat(path, &status) != 0 || (statvfs(path, &mount) == 0 && mount.f_flag & ST_NOSUID))
        return NULL;
    const struct {
        bool present, raises;
        const char *obstacle;
    } privileges[] = {
        {status.st_mode & S_ISUID, caller->may_change_ids && status.st_uid != caller->user,
         "is setuid, so the loader ignores LD_PRELOAD"},
        {status.st_mode & S_ISGID && status.st_mode & S_IXGRP,
         caller->may_change_ids && status.st_gid != caller->group,
         "is setgid, so the loader ignores LD_PRELOAD"},
        {getxattr(path, "security.capability", NULL, 0) > 0, caller->user != 0,
         "has file capabilities (setcap), so the loader ignores LD_PRELOAD"},
    };
    const char *obstacle = NULL;
    for (size_t i = 0; i < COUNT_OF(privileges); i++) {
        if (!privileges[i].present)
            continue;
        obstacle = privileges[i].obstacle;
        *raised = privileges[i].raises;
        if (*raised)
            break;
    }
    return obstacle;
}

char *program_find(const char *name)
{
    if (strchr(name, '/'))
        return text_format("%s", name);
    const char *list = getenv("PATH");
    for (const char *entry = list ? list : "/bin:/usr/bin";; entry++) {
        int length = (int)strcspn(entry, ":");
        char *path = text_format("%.*s%s%s", length, entry, length ? "/" : "", name);
        struct stat status;
        if (stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0)
            return path;
        free(path);
        entry += length;
        if (!*entry)
            return NULL;
    }
}

char *program_find_file(const char *name)
{
    SCOPED char *path = program_find(name);
    return path_resolve(path);
}

char **programs_installed(void)
{
    static char *none[] = {NULL};
    static glob_t found;
    static bool listed;
    const char *path = getenv("PATH");
    SCOPED char *folders =
        text_format("%s:/usr/sbin:/sbin:/usr/libexec", path ? path : "/bin:/usr/bin");
    for (char *rest = listed ? NULL : folders, *folder; (folder = strsep(&rest, ":"));) {
        SCOPED char *pattern = text_format("%s/*", *folder ? folder : ".");
        glob(pattern, listed ? GLOB_APPEND : 0, NULL, &found);
        listed = true;
    }
    return found.gl_pathc ? found.gl_pathv : none;
}

bool program_is_installed(const char *name)
{
    SCOPED char *path = program_find(name);
    return path && access(path, F_OK) == 0;
}

char *program_interpreter(const char *path)
{
    char line[SCRIPT_LINE_MAX + 1] = "";
    SCOPED_ELF struct elf_file file = elf_open(path);
    if (file.status == ELF_OTHER_FORMAT && file.size)
        memcpy(line, file.bytes, file.size < SCRIPT_LINE_MAX ? file.size : SCRIPT_LINE_MAX);
    if (!text_starts_with(line, "#!"))
        return NULL;
    line[strcspn(line, "\n")] = '\0';

    char *rest;
    const char *first = strtok_r(line + 2, " \t", &rest);
    if (!first)
        return NULL;
    if (strcmp(path_name(first), "env") == 0)
        for (const char *word; (word = strtok_r(NULL, " \t", &rest));)
            if (word[0] != '-' && !strchr(word, '='))
                return program_find(word);
    return text_format("%s", first);
}

const char *program_sandbox(const char *path)
{
    if (strcmp(path_name(path), "flatpak") == 0 || strstr(path, "/flatpak/exports/bin/"))
        return "Flatpak";
    return strcmp(path_name(path), "snap") == 0 || strstr(path, "/snap/bin/") ? "Snap" : NULL;
}

struct caller program_caller(void)
{
    return (struct caller){getuid(), getgid(), prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) != 1, ""};
}

struct outlook program_outlook(const char *path, struct caller caller)
{
    struct outlook outlook = {.executable = text_format("%s%s", caller.root, path),
                              .certain = true};
    SCOPED char *subject = text_format("it");
    for (int depth = 0; depth < SCRIPT_DEPTH_MAX; depth++) {
        SCOPED char *interpreter = program_interpreter(outlook.executable);
        if (!interpreter)
            break;
        free(outlook.executable);
        free(subject);
        outlook.executable = text_format("%s%s", caller.root, interpreter);
        subject = text_format("its interpreter %s", interpreter);
    }
    struct obstacle obstacle = file_obstacle(outlook.executable);
    if (!obstacle.words && !links_markus(outlook.executable))
        obstacle.words = privilege_obstacle(outlook.executable, &caller, &outlook.certain);
    outlook.breaks = obstacle.breaks;
    outlook.obstacle = obstacle.words ? text_format("%s %s", subject, obstacle.words) : NULL;
    return outlook;
}

/* Such as [python] for python3, or the name of the file behind a link. */
static void warn_of_near_headings(const char *path)
{
    SCOPED char *headings = configuration_headings(), *real = realpath(path, NULL);
    const char *name = path_name(path);
    char *near = NULL;
    for (char *rest = headings, *heading; (heading = strsep(&rest, "\n")) && *heading;) {
        if (strpbrk(heading, "/*"))
            continue;
        if (config_names(heading, path, NULL)) {
            near = NULL;
            break;
        }
        size_t length = strlen(heading);
        bool is_stem = strncasecmp(heading, name, length) == 0 &&
                       !name[length + strspn(name + length, "-.0123456789")];
        if (is_stem || (real && config_names(heading, real, NULL)))
            near = heading;
    }
    if (near)
        warning("the section [%s] of markus.conf does not apply: this program is started as %s",
                text_make_printable(near), name);
}

static void remark(const char *name, const char *path, const struct outlook *outlook)
{
    SCOPED char *pools = pools_in_words(pools_expected(path, outlook->executable));
    if (pools)
        warning("in %s, %s", name, pools);
    warn_of_near_headings(path);
}

void program_remark(const char *name)
{
    SCOPED char *path = program_find(name);
    if (!path)
        return;
    struct outlook outlook = program_outlook(path, program_caller());
    remark(name, path, &outlook);
    free(outlook.obstacle);
    free(outlook.executable);
}

bool program_warn(const char *name)
{
    SCOPED char *path = program_find(name);
    if (!path)
        return true;
    if (program_sandbox(path))
        warning("what %s starts will not be protected: a %s's sandbox keeps the library out; see "
                "'man markus'",
                name, program_sandbox(path));
    struct outlook outlook = program_outlook(path, program_caller());
    if (outlook.obstacle)
        warning("%s will not be protected%s: %s", name, outlook.certain ? "" : " for other users",
                outlook.obstacle);
    else
        remark(name, path, &outlook);
    free(outlook.obstacle);
    free(outlook.executable);
    return !outlook.breaks;
}
