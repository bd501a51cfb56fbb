#include "program.h"

#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "elf_file.h"
#include "own_pools.h"
#include "support.h"

/* The kernel's limits on "#!" lines, and on scripts that interpret scripts. */
enum { SCRIPT_LINE_MAX = 256, SCRIPT_DEPTH_MAX = 5 };

/* A program that is linked with the library needs no preload. */
static bool links_markus(const char *path)
{
    struct elf_file elf;
    elf_open(&elf, path);
    bool linked = elf_has_archive_note(&elf) || elf_names(&elf, DT_NEEDED, "libmarkus.so");
    elf_close(&elf);
    return linked;
}

static const char *native_obstacle(const struct elf_file *elf)
{
    const char *loader = elf_interpreter(elf);
    if (!loader && !elf_names(elf, DT_SONAME, "ld-linux"))
        return "is statically linked";
    if (loader && text_starts_with(path_name(loader), "ld-musl"))
        return "uses musl, and markus needs glibc";
    if (elf_names(elf, DT_NEEDED, "libasan.") || elf_names(elf, DT_NEEDED, "libtsan."))
        return "is built with a sanitizer, which needs a malloc of its own";
    /* The library adopts Firefox's allocator, and no other. */
    if (elf_exports(elf, "malloc") && !elf_exports(elf, "moz_arena_malloc") &&
        !elf_has_archive_note(elf))
        return "has a malloc of its own";
    return NULL;
}

const char *program_obstacle(const char *path)
{
    struct elf_file elf;
    enum elf_status status = elf_open(&elf, path);
    const char *obstacle = status == ELF_NATIVE ? native_obstacle(&elf) : NULL;
    if (status == ELF_FOREIGN)
        obstacle = "is built for another architecture";
    elf_close(&elf);
    return obstacle;
}

/* The loader ignores LD_PRELOAD when starting a program raises privileges. *raised says whether it
 * would for this user. */
static const char *privilege_obstacle(const char *path, bool *raised)
{
    struct stat status;
    struct statvfs mount;
    if (stat(path, &status) != 0 || (statvfs(path, &mount) == 0 && mount.f_flag & ST_NOSUID))
        return NULL;
    bool may_change_ids = prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) != 1;
    const struct {
        bool present, raises;
        const char *obstacle;
    } privileges[] = {
        {status.st_mode & S_ISUID, may_change_ids && status.st_uid != getuid(),
         "is setuid, so the loader ignores LD_PRELOAD"},
        {status.st_mode & S_ISGID && status.st_mode & S_IXGRP,
         may_change_ids && status.st_gid != getgid(),
         "is setgid, so the loader ignores LD_PRELOAD"},
        {getxattr(path, "security.capability", NULL, 0) > 0, getuid() != 0,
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

static char *search_path(const char *name)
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

/* The program that will interpret a script, seeing through env; NULL if this is no script. */
static char *script_interpreter(const char *path)
{
    char line[SCRIPT_LINE_MAX + 1] = "";
    struct elf_file file;
    if (elf_open(&file, path) == ELF_OTHER_FORMAT && file.size)
        memcpy(line, file.bytes, file.size < SCRIPT_LINE_MAX ? file.size : SCRIPT_LINE_MAX);
    elf_close(&file);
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
                return search_path(word);
    return text_format("%s", first);
}

const char *program_sandbox(const char *path)
{
    if (strcmp(path_name(path), "flatpak") == 0 || strstr(path, "/flatpak/exports/bin/"))
        return "Flatpak";
    return strcmp(path_name(path), "snap") == 0 || strstr(path, "/snap/bin/") ? "Snap" : NULL;
}

void program_warn(const char *name)
{
    char *path = search_path(name);
    if (!path)
        return;
    if (program_sandbox(path))
        warning("what %s starts will not be protected: a %s's sandbox keeps the library out; see "
                "'man markus'",
                name, program_sandbox(path));
    char *started = text_format("%s", path), *subject = text_format("it");
    for (int depth = 0; depth < SCRIPT_DEPTH_MAX; depth++) {
        char *interpreter = script_interpreter(path);
        if (!interpreter)
            break;
        free(path);
        free(subject);
        path = interpreter;
        subject = text_format("its interpreter %s", path);
    }

    bool certain = true;
    const char *obstacle = program_obstacle(path);
    if (!obstacle && !links_markus(path))
        obstacle = privilege_obstacle(path, &certain);
    if (obstacle)
        warning("%s will not be protected%s: %s %s", name, certain ? "" : " for other users",
                subject, obstacle);
    char *pools = obstacle ? NULL : pools_in_words(pools_expected(started, path));
    if (pools)
        warning("in %s, %s", name, pools);
    free(pools);
    free(started);
    free(subject);
    free(path);
}
