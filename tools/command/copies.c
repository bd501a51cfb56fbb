#include "copies.h"

#include <fnmatch.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "inspect/process.h"
#include "program.h"
#include "support.h"

#define INTERPRETERS                                                                              \
    "@(sh|bash|dash|zsh|env|python|pypy|perl|ruby|php|lua|node|java|mono|dotnet|gjs|guile|tclsh|" \
    "wish|wine|electron)*([-.0-9])"
#define REPLACED " (deleted)" /* as by an upgrade */

/* The flags, in /proc/net/unix, of a socket that accepts connections. */
#define LISTENING " 00010000 "

static char *proc_file(pid_t pid, const char *file)
{
    char *path = text_format("/proc/%d/%s", pid, file), *text = file_read(path);
    free(path);
    return text;
}

char **process_words(pid_t pid, const char *file)
{
    char *path = text_format("/proc/%d/%s", pid, file), *text = NULL;
    size_t size = 0, count = 0;
    FILE *source = fopen(path, "re"), *memory = open_memstream(&text, &size);
    for (int letter; source && memory && (letter = getc(source)) != EOF; count += !letter)
        putc(letter, memory);
    char **words =
        memory && !fclose(memory) ? malloc((count + 2) * sizeof *words + size + 1) : NULL;
    if (!words)
        fail("out of memory");
    char *copy = memcpy(words + count + 2, text, size + 1), **next = words;
    for (char *word = copy; word < copy + size; word += strlen(word) + 1)
        *next++ = word;
    *next = NULL;
    if (source)
        fclose(source);
    free(text);
    free(path);
    return words;
}

static bool has_word(char *const *words, const char *word)
{
    while (*words && strcmp(*words, word) != 0)
        words++;
    return *words;
}

/* By its real id, since a setuid program is still the user's. */
static bool is_users(pid_t pid)
{
    char *status = proc_file(pid, "status");
    const char *ids = status ? strstr(status, "\nUid:") : NULL;
    bool own = ids && strtoul(ids + strlen("\nUid:"), NULL, 10) == getuid();
    free(status);
    return own;
}

bool process_shares_home(pid_t pid)
{
    const char *home = getenv("HOME");
    char **environment = process_words(pid, "environ");
    char *setting = text_format("HOME=%s", home ? home : "");
    bool shares = (!home || has_word(environment, setting)) && is_users(pid);
    free(setting);
    free(environment);
    return shares;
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
    char **words = process_words(pid, "cmdline");
    bool all = *words && (*arguments || !words[1]);
    for (; *arguments; arguments++)
        all &= has_word(words, *arguments);
    free(words);
    return all;
}

/* The kernel names a process after the file that was started, even a script, and cuts it short. */
static bool is_named_after(pid_t pid, const char *path)
{
    char *name = proc_file(pid, "comm"), *expected = text_format("%.15s\n", path_name(path));
    bool named = name && strcmp(name, expected) == 0;
    free(expected);
    free(name);
    return named;
}

/* What process_is_copy knows of the last command, which is the same for a whole list. */
static struct {
    char *name, *path, *file, *handed_to;
    bool is_script, is_interpreter;
} known;

/* The program in a script's last "exec PROGRAM", if it is spelled out. */
static char *program_after_script(const char *path)
{
    char *text = file_read(path), *found = NULL;
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        line += strspn(line, " \t");
        if (!text_starts_with(line, "exec "))
            continue;
        line += strlen("exec") + strspn(line + strlen("exec"), " \"'");
        line[strcspn(line, " \"'")] = '\0';
        char *named =
            fnmatch(INTERPRETERS, path_name(line), FNM_EXTMATCH) ? program_find(line) : NULL;
        free(found);
        found = named ? realpath(named, NULL) : NULL;
        free(named);
    }
    free(text);
    return found;
}

static void learn(const char *name)
{
    if (known.name && strcmp(known.name, name) == 0)
        return;
    free(known.name), free(known.path), free(known.file), free(known.handed_to);
    known.name = text_format("%s", name);
    known.path = program_find(name);
    known.file = known.path ? realpath(known.path, NULL) : NULL;
    known.is_script = known.file && program_is_script(known.file);
    known.handed_to = known.is_script ? program_after_script(known.file) : NULL;
    known.is_interpreter = fnmatch(INTERPRETERS, path_name(name), FNM_EXTMATCH) == 0;
}

bool process_is_copy(pid_t pid, char *const *command)
{
    learn(command[0]);
    if (!known.file || pid == getpid())
        return false;
    char *link = text_format("/proc/%d/exe", pid), running[PATH_MAX] = "";
    bool is_open = readlink(link, running, sizeof running - 1) > 0;
    free(link);
    bool same = runs_file(running, known.file) ||
                (known.handed_to && runs_file(running, known.handed_to)) ||
                ((known.is_script || !is_open) && is_named_after(pid, known.path));
    return same && is_users(pid) && (!known.is_interpreter || has_arguments(pid, command + 1));
}

static bool listens_locally(pid_t pid)
{
    char *table = proc_file(pid, "net/unix"), *pattern = text_format("/proc/%d/fd/*", pid);
    glob_t descriptors = {0};
    bool listens = false;
    glob(pattern, GLOB_NOSORT, NULL, &descriptors);
    for (size_t i = 0; table && i < descriptors.gl_pathc && !listens; i++) {
        char link[64] = "";
        if (readlink(descriptors.gl_pathv[i], link, sizeof link - 1) < 0 ||
            !text_starts_with(link, "socket:["))
            continue;
        /* The socket's type and state stand between its flags and its inode. */
        unsigned long inode = strtoul(link + strlen("socket:["), NULL, 10);
        for (const char *row = table; !listens && (row = strstr(row, LISTENING)); row++)
            listens = strtoul(row + strlen(LISTENING "0001 01"), NULL, 10) == inode;
    }
    globfree(&descriptors);
    free(pattern);
    free(table);
    return listens;
}

/* A second copy reaches the first through the display, the bus, or a socket of its own. */
static bool takes_requests(pid_t pid)
{
    static const char *const libraries[] = {"/libxcb.so", "/libwayland-client.so", "/libgio-2",
                                            "DBus.so"};
    char *maps = proc_file(pid, "maps");
    bool takes = false;
    for (size_t i = 0; maps && i < COUNT_OF(libraries); i++)
        takes |= strstr(maps, libraries[i]) != NULL;
    free(maps);
    return takes || listens_locally(pid);
}

void copies_warn(char *const *command)
{
    if (access("/proc/self", F_OK) != 0)
        return;
    for (char *const *word = command; *word; word++)
        if (fnmatch("-?(-)@(no-remote|new-instance)", *word, FNM_EXTMATCH) == 0)
            return;
    size_t count;
    struct process *all = process_list(&count);
    for (size_t i = 0; i < count; i++) {
        pid_t pid = all[i].pid;
        if (!process_is_copy(pid, command) || !process_shares_home(pid) ||
            process_inspect(pid).protection != NOT_LOADED || !takes_requests(pid))
            continue;
        warning("an unprotected %s is already running (process %d), and may take over; quit it "
                "first",
                path_name(command[0]), pid);
        break;
    }
    free(all);
}
