#include "process.h"

#include <dirent.h>
#include <elf.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "format/beacon.h"
#include "library.h"
#include "support.h"

enum { STAT_PREFIX_MAX = 256 };

/* Opens, and frees, a path made by text_format. */
static FILE *open_and_free(char *path)
{
    FILE *file = fopen(path, "re");
    free(path);
    return file;
}

bool process_read(pid_t pid, struct process *process)
{
    FILE *file = open_and_free(text_format("/proc/%d/stat", pid));
    if (!file)
        return false;
    char text[STAT_PREFIX_MAX];
    text[fread(text, 1, sizeof text - 1, file)] = '\0';
    fclose(file);

    /* "PID (NAME) S PARENT ...", where NAME may contain anything. */
    const char *before = strchr(text, '(');
    const char *after = strrchr(text, ')');
    if (!before || !after || strlen(after) <= strlen(") S "))
        return false;
    process->pid = pid;
    process->parent = (pid_t)strtol(after + strlen(") S "), NULL, 10);
    snprintf(process->name, sizeof process->name, "%.*s", (int)(after - before - 1), before + 1);
    return true;
}

/* The next entry that is a number, or 0 at the end. */
static pid_t next_id(DIR *directory)
{
    for (const struct dirent *entry; (entry = readdir(directory));) {
        pid_t id = (pid_t)strtol(entry->d_name, NULL, 10);
        if (id > 0)
            return id;
    }
    return 0;
}

struct process *process_list(size_t *count)
{
    DIR *directory = opendir("/proc");
    if (!directory || access("/proc/self", F_OK) != 0)
        fail("cannot list processes: /proc is not mounted");
    struct process *list = NULL;
    struct process process;
    *count = 0;
    for (pid_t pid; (pid = next_id(directory));)
        if (process_read(pid, &process))
            *ARRAY_APPEND(list, *count) = process;
    closedir(directory);
    return list;
}

/* What one line of a memory map proves. */
static enum protection mapping_evidence(char *line)
{
    char *rest;
    unsigned long start = strtoul(line, &rest, 16);
    unsigned long end = strtoul(rest + (*rest == '-'), &rest, 16);
    const char *path = strchr(rest, '/');
    if (path)
        return library_is_markus(path) ? NOT_SERVING : NOT_LOADED;
    if ((uint32_t)start != BEACON_LOW_BITS || end - start != (unsigned long)getpagesize())
        return NOT_LOADED;
    if (text_starts_with(rest, " r--p"))
        return PROTECTED;
    return text_starts_with(rest, " ---p") ? AUDITS_FAILING : NOT_LOADED;
}

static enum protection thread_protection(pid_t pid, pid_t thread)
{
    FILE *maps = open_and_free(text_format("/proc/%d/task/%d/maps", pid, thread));
    if (!maps)
        return errno == ENOENT || errno == ESRCH ? NO_MEMORY_MAP : CANNOT_INSPECT;
    enum protection best = NO_MEMORY_MAP;
    char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, maps) > 0) {
        enum protection evidence = mapping_evidence(line);
        best = evidence < best ? evidence : best;
    }
    if (ferror(maps))
        best = NO_MEMORY_MAP;
    free(line);
    fclose(maps);
    return best;
}

enum protection process_protection(pid_t pid)
{
    char *path = text_format("/proc/%d/task", pid);
    DIR *threads = opendir(path);
    free(path);
    if (!threads)
        return errno == ENOENT || errno == ESRCH ? NO_MEMORY_MAP : CANNOT_INSPECT;

    /* A main thread that has left before the others has an empty map. */
    enum protection protection = NO_MEMORY_MAP;
    for (pid_t thread; protection == NO_MEMORY_MAP && (thread = next_id(threads));)
        protection = thread_protection(pid, thread);
    int cause = errno;
    closedir(threads);
    errno = cause;
    return protection;
}

bool process_gained_privileges(pid_t pid)
{
    FILE *file = open_and_free(text_format("/proc/%d/auxv", pid));
    if (!file)
        return false;
    bool gained = false;
    for (Elf64_auxv_t entry; fread(&entry, sizeof entry, 1, file) == 1;)
        gained |= entry.a_type == AT_SECURE && entry.a_un.a_val;
    fclose(file);
    return gained;
}
