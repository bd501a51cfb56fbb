#include "copies.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "inspect/process.h"
#include "program.h"
#include "support.h"
#include "wrappers.h"

#define REPLACED " (deleted)" /* as by an upgrade */

/* The flags, in /proc/net/unix, of a socket that accepts connections. */
#define LISTENING " 00010000 "

char **process_words(pid_t pid, const char *file)
{
    size_t size = 0, count = 0;
    SCOPED char *path = text_format("/proc/%d/%s", pid, file),
                *text = stream_read(fopen(path, "re"), &size);
    size = text ? size : 0;
    for (size_t i = 0; i < size; i++)
        count += !text[i];
    char **words = needed(malloc((count + 2) * sizeof *words + size + 1)), **next = words;
    char *copy = memcpy(words + count + 2, text ? text : "", size + 1);
    for (char *word = copy; word < copy + size; word += strlen(word) + 1)
        *next++ = word;
    *next = NULL;
    return words;
}

/* By its real id, since a setuid program is still the user's. */
static bool is_users(pid_t pid)
{
    SCOPED char *status = file_read_at("/proc/%d/status", pid);
    const char *ids = status ? strstr(status, "\nUid:") : NULL;
    return ids && strtoul(ids + strlen("\nUid:"), NULL, 10) == getuid();
}

bool process_shares_home(pid_t pid)
{
    const char *home = getenv("HOME");
    SCOPED char **environment = process_words(pid, "environ");
    SCOPED char *setting = text_format("HOME=%s", home ? home : "");
    return (!home || words_have(environment, setting)) && is_users(pid);
}

/* A wrapper, such as Mozilla's, starts the real program under its own name with a suffix. */
static bool runs_file(const char *running, const char *file)
{
    if (!text_starts_with(running, file))
        return false;
    running += strlen(file);
    running += text_starts_with(running, "-bin") || text_starts_with(running, ".bin") ? 4 : 0;
    return !*running || strcmp(running, REPLACED) == 0;
}

static bool has_arguments(pid_t pid, char *const *arguments)
{
    SCOPED char **words = process_words(pid, "cmdline");
    bool all = *words && (*arguments || !words[1]);
    for (; *arguments; arguments++)
        all &= words_have(words, *arguments);
    return all;
}

/* The kernel names a process after the file that was started, even a script, and cuts it short. */
static bool is_named_after(pid_t pid, const char *path)
{
    SCOPED char *name = file_read_at("/proc/%d/comm", pid),
                *expected = text_format("%.15s\n", path_name(path));
    return name && strcmp(name, expected) == 0;
}

/* `running` is empty if the process's file is closed to us. A script may also hand over to a
 * program of its own name, from a folder that it works out. */
static bool runs_form(pid_t pid, const char *running, const struct form *form)
{
    if (runs_file(running, form->file))
        return !form->arguments || has_arguments(pid, form->arguments);
    if ((*running && !form->is_script) || !is_named_after(pid, form->path))
        return false;
    if (!is_interpreter(running))
        return true;
    SCOPED char **words = process_words(pid, "cmdline");
    bool named = false;
    for (char **word = words; *word && !named; word++) {
        SCOPED char *path = text_format("/proc/%d/%s/%s", pid,
                                        text_starts_with(*word, "/") ? "root" : "cwd", *word);
        SCOPED char *real = realpath(path, NULL);
        named = real && strcmp(real, form->file) == 0;
    }
    return named;
}

struct likeness likeness_of(char **command)
{
    struct likeness likeness = {0};
    for (int depth = 0; command && *command && depth < WRAPPERS_MOST; depth++) {
        char *path = program_find(*command), *file = path_resolve(path);
        char **behind = wrapper_open(command, file).command;
        bool is_script = file && program_interpreter(file);
        if (file && (is_script || !behind))
            likeness.forms[likeness.count++] = (struct form){
                .path = path,
                .file = file,
                .arguments = is_interpreter(path) ? command + 1 : NULL,
                .is_script = is_script,
            };
        command = behind;
    }
    return likeness;
}

bool process_is_copy(pid_t pid, const struct likeness *likeness)
{
    SCOPED char *running = link_read_at("/proc/%d/exe", pid);
    bool same = false;
    for (size_t i = 0; i < likeness->count; i++)
        same |= runs_form(pid, running, &likeness->forms[i]);
    return same && pid != getpid() && is_users(pid);
}

static bool listens_locally(pid_t pid)
{
    SCOPED char *table = file_read_at("/proc/%d/net/unix", pid),
                *folder = text_format("/proc/%d/fd", pid);
    for (char **descriptor = folder_list(folder, "*"); table && *descriptor; descriptor++) {
        SCOPED char *link = link_read_at("%s", *descriptor);
        if (!text_starts_with(link, "socket:["))
            continue;
        /* The socket's type and state stand between its flags and its inode. */
        unsigned long inode = strtoul(link + strlen("socket:["), NULL, 10);
        for (const char *row = table; (row = strstr(row, LISTENING)); row++)
            if (strtoul(row + strlen(LISTENING "0001 01"), NULL, 10) == inode)
                return true;
    }
    return false;
}

/* A second copy reaches the first through the display, the bus, or a socket of its own. */
static bool takes_requests(pid_t pid)
{
    static const char *const libraries[] = {"/libxcb.so", "/libwayland-client.so", "/libgio-2",
                                            "DBus.so"};
    SCOPED char *maps = file_read_at("/proc/%d/maps", pid);
    for (size_t i = 0; maps && i < COUNT_OF(libraries); i++)
        if (strstr(maps, libraries[i]))
            return true;
    return listens_locally(pid);
}

void copies_warn(char **command)
{
    if (access("/proc/self", F_OK) != 0)
        return;
    for (char *const *word = command; *word; word++)
        if (is_called(*word, "-?(-)@(no-remote|new-instance)"))
            return;
    struct likeness likeness = likeness_of(command);
    size_t count;
    SCOPED struct process *all = process_list(&count);
    for (size_t i = 0; i < count; i++) {
        pid_t pid = all[i].pid;
        if (!process_is_copy(pid, &likeness) || !process_shares_home(pid) ||
            process_inspect(pid).protection != NOT_LOADED || !takes_requests(pid))
            continue;
        warning("an unprotected %s is already running (process %d), and may take over; quit it "
                "first",
                path_name(command[0]), pid);
        break;
    }
}
