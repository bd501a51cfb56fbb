#include "process.h"

#include <dirent.h>
#include <elf.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/library.h"
#include "common/support.h"
#include "format/bulletin.h"
#include "format/maps_parser.h"

bool process_read(pid_t pid, struct process *process)
{
    SCOPED char *text = file_read_at("/proc/%d/stat", pid);
    if (!text)
        return false;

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

/* The kernel cuts the process's own name short, so its file and first argument count too. */
bool process_is_named(const struct process *process, const char *name)
{
    SCOPED char *argument = file_read_at("/proc/%d/cmdline", process->pid);
    SCOPED char *file = link_read_at("/proc/%d/exe", process->pid);
    char *replaced = strstr(file, " (deleted)"); /* as by an upgrade */
    if (replaced)
        *replaced = '\0';
    return strcmp(process->name, name) == 0 ||
           (*file && (strcmp(file, name) == 0 || strcmp(path_name(file), name) == 0)) ||
           (argument && (strcmp(argument, name) == 0 || !strcmp(path_name(argument), name)));
}

bool process_descends_from(struct process process, pid_t ancestor)
{
    while (process.parent != ancestor)
        if (!process.parent || !process_read(process.parent, &process))
            return false;
    return true;
}

struct process *process_choose(const char *argument, size_t *count)
{
    struct process *chosen = NULL;
    *count = 0;
    if (!argument[strspn(argument, "0123456789")]) {
        pid_t pid = (pid_t)number_or_fail(argument, INT_MAX, "a process id");
        if (!process_read(pid, ARRAY_APPEND(chosen, *count)))
            fail("there is no process %d", pid);
        return chosen;
    }
    size_t total;
    SCOPED struct process *all = process_list(&total);
    SCOPED char *similar = NULL;
    for (size_t i = 0; i < total; i++) {
        if (all[i].pid == getpid())
            continue;
        if (process_is_named(&all[i], argument))
            *ARRAY_APPEND(chosen, *count) = all[i];
        else if (!similar && strcasestr(all[i].name, argument))
            similar = text_format("; did you mean '%s'?", text_make_printable(all[i].name));
    }
    if (!*count)
        fail("'%s' is not a process id, nor the name of a running process%s", argument,
             similar ? similar : "");
    return chosen;
}

static bool is_module_data(const struct mapping *mapping)
{
    return mapping->path && mapping->readable && mapping->writable && !mapping->executable &&
           !mapping->shared;
}

static void weigh_mapping(const struct mapping *mapping, void *context)
{
    struct inspection *inspection = context;
    enum protection evidence = NOT_LOADED;
    if (mapping->path && library_is_markus(mapping->path)) {
        evidence = NOT_SERVING;
        if (is_module_data(mapping))
            inspection->library_data = (struct span){mapping->start, mapping->end};
    } else if (!mapping->path && mapping->end - mapping->start == (uintptr_t)getpagesize()) {
        uint32_t low_bits = (uint32_t)mapping->start;
        bool is_sign = !mapping->writable && !mapping->executable && !mapping->shared;
        bool readable = is_sign && mapping->readable;
        if (low_bits == BEACON_LOW_BITS && is_sign)
            evidence = readable ? PROTECTED : AUDITS_FAILING;
        for (unsigned flag = 0; flag < FLAG_COUNT; flag++)
            inspection->flags |= (uint64_t)(readable && low_bits == FLAG_LOW_BITS(flag)) << flag;
        pools_weigh_mapping(&inspection->pools, mapping->start, NULL);
    } else if (mapping->path) {
        pools_weigh_mapping(&inspection->pools, mapping->start, mapping->path);
    }
    if (evidence < inspection->protection)
        inspection->protection = evidence;
}

/* Returns false, with errno set, if the map cannot be read. */
static bool each_mapping(const struct inspection *inspection,
                         void (*visit)(const struct mapping *, void *), void *context)
{
    SCOPED char *text = file_read_at("/proc/%d/task/%d/maps", inspection->pid, inspection->thread);
    if (!text)
        return false;
    struct maps_parser parser = {.found = visit, .context = context};
    maps_parser_feed(&parser, text, strlen(text));
    maps_parser_finish(&parser);
    return true;
}

static void note_refusal(struct inspection *inspection)
{
    inspection->error = errno;
    inspection->protection = errno == ENOENT || errno == ESRCH ? NO_MEMORY_MAP : CANNOT_INSPECT;
}

struct inspection process_inspect(pid_t pid)
{
    struct inspection inspection = {.pid = pid, .protection = NO_MEMORY_MAP};
    SCOPED char *path = text_format("/proc/%d/task", pid);
    DIR *threads = opendir(path);
    if (!threads) {
        note_refusal(&inspection);
        return inspection;
    }
    /* A main thread that has left before the others has an empty map. */
    while (inspection.protection == NO_MEMORY_MAP && (inspection.thread = next_id(threads)))
        if (!each_mapping(&inspection, weigh_mapping, &inspection))
            note_refusal(&inspection);
    closedir(threads);
    if (inspection.protection > AUDITS_FAILING)
        inspection.flags = 0;
    if (inspection.protection == PROTECTED && inspection.flags & 1u << FLAG_second_heap)
        inspection.protection = PARTLY_PROTECTED;
    return inspection;
}

static void add_if_data(const struct mapping *mapping, void *context)
{
    struct spans *spans = context;
    /* Reading a device could disturb it. */
    if (is_module_data(mapping) && !text_starts_with(mapping->path, "/dev/"))
        *ARRAY_APPEND(spans->each, spans->count) = (struct span){mapping->start, mapping->end};
}

struct spans process_data_spans(const struct inspection *inspection)
{
    struct spans spans = {0};
    each_mapping(inspection, add_if_data, &spans);
    return spans;
}

bool process_gained_privileges(pid_t pid)
{
    size_t size = 0;
    SCOPED char *path = text_format("/proc/%d/auxv", pid);
    SCOPED Elf64_auxv_t *entries = (Elf64_auxv_t *)stream_read(fopen(path, "re"), &size);
    for (size_t i = 0; entries && i < size / sizeof *entries; i++)
        if (entries[i].a_type == AT_SECURE)
            return entries[i].a_un.a_val;
    return false;
}
