#include "starter.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "block.h"
#include "common/elf_file.h"
#include "common/program.h"
#include "common/support.h"
#include "common/wrappers.h"

#define SKELETON "#!/bin/sh\n"
#define VARIABLE "MOZ_APP_LAUNCHER"
#define ALL "markus/*.desktop/*"

/* It has the program's name, by which some desktops match windows to launchers. */
static char *path_for(const struct target *target, const char *program)
{
    return text_format("%s/markus/%s/%s", folder_of_data(), target->name, path_name(program));
}

static const char *real_file(const char *program)
{
    const char *file = program_find_file(program);
    return file ? file : "";
}

static bool is_mozillas(const char *program)
{
    const char *file = real_file(program);
    SCOPED_ELF struct elf_file elf = elf_open(file);
    char *manifest = text_format("%.*sapplication.ini", (int)(path_name(file) - file), file);
    return elf_exports(&elf, "moz_arena_malloc") || (*file && access(manifest, F_OK) == 0);
}

static char *for_exec_line(const char *word)
{
    char *quoted = text_format("%s", "");
    for (const char *at = word; *at; at++)
        text_append(&quoted, "%s%c",
                    *at == '\\'           ? "\\\\\\"
                    : strchr("\"`$", *at) ? "\\\\"
                    : *at == '%'          ? "%"
                                          : "",
                    *at);
    return strpbrk(word, " \t\"'\\><~|&;$*?#()`") ? text_format("\"%s\"", quoted) : quoted;
}

const char *starter_plan(const struct target *target, const char *program, const char *run,
                         const struct request *request, struct changes *changes)
{
    const char *script =
        program_interpreter(real_file(program)) ? file_read(real_file(program)) : NULL;
    if (script && strstr(script, VARIABLE "=") && !starter_is(program) && !request->is_trial)
        warning("%s sets " VARIABLE ", so it will say that it is not the default for links; do not "
                "let it change that, or use --session instead",
                program);
    if (!is_mozillas(program))
        return "";
    char *path = path_for(target, program);
    char *lines = text_format(BLOCK_REASON
                              "the program knows itself by this name among the handlers of links\n"
                              "export " VARIABLE "=\"$0\"\n" BLOCK_REASON
                              "a launcher gives the whole command, and the program only arguments\n"
                              "[ \"${1-}\" = %s ] && exec \"$@\" || exec %s%s \"$@\"\n",
                              request->command, run, text_for_shell(program));
    block_plan(request, path, SKELETON, lines, changes)->is_program = true;
    return text_format("%s ", for_exec_line(path));
}

static const char *program_of(const char *starter)
{
    const char *text = file_read(starter), *rest = text ? strstr(text, " -- ") : NULL;
    return rest ? *words_of(rest + strlen(" -- ")) : NULL;
}

/* These would open nothing once the starter has gone. */
static void find_handlers(const struct target *target, const char *starter, struct places *places)
{
    const char *program = program_of(starter);
    for (char **path = folder_list(*folders_of_launchers(), "*.desktop"); program && *path;
         path++) {
        const char *text = file_read(*path);
        if (!text || !strstr(text, starter) || strcmp(path_name(*path), target->name) == 0)
            continue;
        text = text_replace(text, for_exec_line(starter), for_exec_line(program));
        *ARRAY_APPEND(places->each, places->count) = (struct place){
            .target = *target,
            .path = *path,
            .without = text_replace(text, starter, for_exec_line(program)),
            .is_aid = true,
        };
    }
}

void starters_find_places(struct places *places)
{
    for (char **path = folder_list(folder_of_data(), ALL); *path; path++) {
        const char *folder = text_format("%.*s", (int)(path_name(*path) - *path - 1), *path);
        struct target target = {LAUNCHER, text_format("%s", path_name(folder)), NULL};
        struct place *place = block_find(target, *path, SKELETON, places);
        if (!place)
            continue;
        place->is_aid = true;
        find_handlers(&target, *path, places);
    }
}

bool starter_is(const char *path)
{
    return fnmatch("*/" ALL, path, 0) == 0;
}

bool starter_is_missing(const struct target *target, const char *program)
{
    return is_mozillas(program) && access(path_for(target, program), X_OK) != 0;
}

void starter_announce(const char *program)
{
    const char *home = getenv("HOME");
    if (!home || *home != '/')
        return;
    for (char **path = folder_list(folder_of_data(), ALL); *path; path++) {
        const char *known = program_of(*path);
        if (known && *real_file(known) && strcmp(real_file(known), real_file(program)) == 0)
            setenv(VARIABLE, *path, 0);
    }
}
