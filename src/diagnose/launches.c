#include "diagnose/launches.h"

#include "base/sys.h"
#include "diagnose/images.h"
#include "diagnose/supervisor.h"
#include "format/text.h"
#include "os/process.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

/* What a program needs in its environment to be in the run. Ours goes before its own value, unless
 * that contains `sign`. The texts are our own copies: other users may write to the ledger. */
enum { NEED_LEDGER, NEED_PRELOAD, NEED_OPTIONS, NEEDS };
static struct need {
    const char *name, *separator, *sign, *value;
} needs[NEEDS] = {
    {LEDGER_VARIABLE, "", "", NULL},
    {"LD_PRELOAD", ":", NULL, NULL},
    {"MARKUS_OPTIONS", ",", "debug=", NULL},
};

static bool checked;

static const char *lasting_copy(const char *text)
{
    char *copy = text ? sys_map_anywhere(strlen(text) + 1) : NULL;
    return copy ? memcpy(copy, text, strlen(text) + 1) : NULL;
}

static void note_needs(void)
{
    struct image ours;
    needs[NEED_LEDGER].value = lasting_copy(secure_getenv(needs[NEED_LEDGER].name));
    needs[NEED_OPTIONS].value = lasting_copy(secure_getenv(needs[NEED_OPTIONS].name));
    if (image_around((uintptr_t)note_needs, &ours) && *ours.name) {
        needs[NEED_PRELOAD].sign = path_name(ours.name);
        needs[NEED_PRELOAD].value = strchr(ours.name, ' ') ? path_name(ours.name) : ours.name;
    }
}

/* A search of PATH lengthens the name, and a long one has lost its start. */
static bool names_us(const struct ledger_launch *launch, const char *path)
{
    size_t length = strnlen(launch->path, sizeof launch->path - 1), own = strlen(path);
    return length <= own && !memcmp(path + own - length, launch->path, length) &&
           (length == own || length == sizeof launch->path - 1 ||
            (path[own - length - 1] == '/' && !memchr(launch->path, '/', length)));
}

/* The name differs if the loader, a shell or a program that is not checked has stood in between. */
static bool strike_off(struct ledger *ledger, const char *path, enum launch_state state)
{
    pid_t pid = sys_getpid();
    const struct {
        pid_t pid;
        bool by_name;
    } searches[] = {{pid, true}, {0, true}, {pid, false}};
    for (size_t search = 0; search < COUNT(searches); search++)
        for (uint32_t i = ledger_launch_count(ledger); i--;)
            if (atomic_load(&ledger->launch_states[i]) == LAUNCH_UNHEARD &&
                ledger->launches[i].pid == searches[search].pid &&
                (!searches[search].by_name || names_us(&ledger->launches[i], path)) &&
                atomic_compare_exchange_strong(&ledger->launch_states[i],
                                               &(uint8_t){LAUNCH_UNHEARD}, state))
                return true;
    return false;
}

void launches_arrive(enum launch_state state)
{
    struct ledger *ledger = supervisor_ledger();
    const char *path = (const char *)getauxval(AT_EXECFN);
    if (!ledger || !path)
        return;
    note_needs();
    checked = state == LAUNCH_VACANT;
    atomic_fetch_add(&ledger->checked, checked);
    if (!strike_off(ledger, path, state) && !checked)
        ledger_add_launch(ledger, path, sys_getpid(), state);
}

void launches_count_fork(void)
{
    struct ledger *ledger = supervisor_ledger();
    if (ledger)
        atomic_fetch_add(&ledger->checked, checked);
}

static const char *value_if_for(const char *entry, const struct need *need)
{
    size_t length = strlen(need->name);
    return !strncmp(entry, need->name, length) && entry[length] == '=' ? entry + length + 1 : NULL;
}

static const char *value_in(char *const *environment, const struct need *need)
{
    for (; environment && *environment; environment++)
        if (value_if_for(*environment, need))
            return value_if_for(*environment, need);
    return NULL;
}

/* A program that is given another ledger, or an empty name for one, is meant to leave the run. */
static bool lets_go(char *const *environment)
{
    const char *ours = needs[NEED_LEDGER].value,
               *given = value_in(environment, &needs[NEED_LEDGER]);
    return ours && given && strcmp(given, ours) != 0;
}

/* Writes the entry that `environment` should have, and returns its size; or 0 if it will do. */
static size_t write_entry(char *const *environment, const struct need *need, char *into,
                          size_t room)
{
    if (!need->value || !supervisor_ledger() || lets_go(environment))
        return 0;
    const char *own = value_in(environment, need);
    if (own && strstr(own, need->sign))
        return 0;
    return 1 + (size_t)snprintf(into, room, "%s=%s%s%s", need->name, need->value,
                                own && *own ? need->separator : "", own ? own : "");
}

static size_t bytes_of_list(char *const *environment)
{
    size_t count = 0;
    while (environment && environment[count])
        count++;
    return (count + NEEDS + 1) * sizeof *environment;
}

size_t launch_room(char *const *environment)
{
    size_t bytes = 0;
    for (size_t i = 0; i < NEEDS; i++)
        bytes += write_entry(environment, &needs[i], NULL, 0);
    return bytes ? bytes + bytes_of_list(environment) : 0;
}

static char *const *mend(char *const *environment, void *room)
{
    char **list = room, *text = (char *)room + bytes_of_list(environment);
    size_t sizes[NEEDS], count = 0;
    for (size_t i = 0; i < NEEDS; i++) {
        if ((sizes[i] = write_entry(environment, &needs[i], NULL, 0))) {
            list[count++] = text;
            text += write_entry(environment, &needs[i], text, sizes[i]);
        }
    }
    for (; environment && *environment; environment++) {
        bool replaced = false;
        for (size_t i = 0; i < NEEDS; i++)
            replaced |= sizes[i] && value_if_for(*environment, &needs[i]);
        if (!replaced)
            list[count++] = *environment;
    }
    list[count] = NULL;
    return list;
}

struct launch launch_begin(enum launch_kind kind, int directory, const char *path,
                           char *const *environment, void *room)
{
    struct ledger *ledger = supervisor_ledger();
    if (likely(!ledger) || !path)
        return (struct launch){.environment = environment, .index = -1};
    char as_kernel_names_it[LEDGER_PATH_BYTES];
    if (directory != AT_FDCWD && *path != '/') {
        snprintf(as_kernel_names_it, sizeof as_kernel_names_it, "/dev/fd/%d%s%s", directory,
                 *path ? "/" : "", path);
        path = as_kernel_names_it;
    }
    bool in_place = kind == LAUNCH_IN_PLACE;
    enum launch_state state = lets_go(environment) ? LAUNCH_LET_GO : LAUNCH_UNHEARD;
    struct launch launch = {
        launch_room(environment) ? mend(environment, room) : environment,
        ledger_add_launch(ledger, path, in_place ? sys_getpid() : 0, state), state,
        checked && in_place && !process_is_borrowed(), /* the new program counts for the process */
    };
    atomic_fetch_sub(&ledger->checked, launch.uncounted);
    return launch;
}

void launch_failed(const struct launch *launch)
{
    struct ledger *ledger = supervisor_ledger();
    if (!ledger)
        return;
    atomic_fetch_add(&ledger->checked, launch->uncounted);
    if (launch->index >= 0)
        atomic_compare_exchange_strong(&ledger->launch_states[launch->index],
                                       &(uint8_t){launch->state}, LAUNCH_VACANT);
}

void launches_mend_environ(void)
{
    for (size_t i = 0; i < NEEDS; i++) {
        size_t size = write_entry(environ, &needs[i], NULL, 0);
        if (!size)
            continue;
        char entry[size];
        write_entry(environ, &needs[i], entry, size);
        setenv(needs[i].name, value_if_for(entry, &needs[i]), true);
    }
}
