#include "link.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/library.h"

#define SONAME "libmarkus.so.1"
#define ARCHIVE_NAME "libmarkus_nonshared.a"

struct line {
    struct words words;
    const char *archive;
    int open_groups; /* of the user's */
    bool has_run_path;
    bool value_follows; /* the linker's last word; it may look like a library */
};

char *link_companion(const char *name)
{
    SCOPED char *built = text_format(".libs/markus/%s", name),
                *installed = text_format("markus/%s", name);
    char *path = library_find_companion(built, installed);
    if (access(path, R_OK) != 0)
        fail("cannot use %s: %s; Debian has it in markus-cc", path, strerror(errno));
    return path;
}

static bool matches(const char *word, const char *patterns)
{
    return fnmatch(patterns, word, FNM_EXTMATCH) == 0;
}

bool link_value_follows(const char *word)
{
    return matches(word, "-@(o|l|MF|MT|MQ|mllvm|Xlinker|Xclang|Xassembler|Xpreprocessor)");
}

/* The loader tries a run path for every library, so it names a folder that has ours alone. */
static char *private_folder(const char *library)
{
    SCOPED char *parent = text_format("%.*s", (int)(path_name(library) - library - 1), library);
    char *folder = text_format("%s/markus", parent), *link = text_format("%s/" SONAME, folder);
    if (access(link, F_OK) != 0 && ((mkdir(folder, 0777) != 0 && errno != EEXIST) ||
                                    (symlink("../" SONAME, link) != 0 && errno != EEXIST))) {
        warning("cannot make %s: %s; the program will look for all its libraries in %s first", link,
                strerror(errno), parent);
        free(folder);
        folder = text_format("%s", parent);
    }
    free(link);
    return folder;
}

static void add_archive(struct line *line)
{
    WORDS_ADD(&line->words, "-Wl,--push-state,--no-whole-archive", "-Xlinker", line->archive,
              "-Wl,--pop-state");
}

/* A wrapper's need for its function arises only once the linker has read the archive. GNU ld never
 * looks back, except in a group, and so each library that might define one forms a group with it.
 * Other linkers refuse a group within a group. */
static void add_library(struct line *line, char *const *words, size_t count)
{
    if (!line->open_groups)
        words_add(&line->words, "-Wl,--start-group");
    words_add_all(&line->words, words, count);
    if (!line->open_groups) {
        add_archive(line);
        words_add(&line->words, "-Wl,--end-group");
    }
}

static bool is_library(const char *word)
{
    return matches(word, "@(-l?*|[!-]*.@(a|so|so.[0-9]*))");
}

static void add_linker_word(struct line *line, const char *word)
{
    if (matches(word, "@(?(-)-end-group|-[)])")) {
        add_archive(line);
        line->open_groups--;
    }
    line->open_groups += matches(word, "@(?(-)-start-group|-[(])");
    line->has_run_path |= matches(word, "?(-)-@(rpath|rpath=*|R*|*-new-dtags)");
    char *words[] = {"-Xlinker", (char *)word};
    if (is_library(word) && !line->value_follows)
        add_library(line, words, COUNT_OF(words));
    else
        words_add_all(&line->words, words, COUNT_OF(words));
    line->value_follows =
        matches(word, "?(-)-@(h|f|F|l|o|R|soname|filter|auxiliary|plugin|exclude-libs|"
                      "?(dep)audit|out-implib|just-symbols|rpath*(-link))");
}

/* Returns how many words it has taken. */
static size_t add_argument(struct line *line, char *const *words, size_t left)
{
    size_t count = left > 1 && link_value_follows(*words) ? 2 : 1;
    if (text_starts_with(*words, "-Wl,")) {
        for (char *rest = text_format("%s", *words + strlen("-Wl,")), *word;
             (word = strsep(&rest, ","));)
            if (*word)
                add_linker_word(line, word);
    } else if (count == 2 && strcmp(*words, "-Xlinker") == 0) {
        add_linker_word(line, words[1]);
    } else if (is_library(*words) || strcmp(*words, "-l") == 0) {
        add_library(line, words, count);
    } else {
        line->has_run_path |= strcmp(*words, "-rpath") == 0;
        words_add_all(&line->words, words, count);
    }
    return count;
}

static void add_run_path(struct line *line, const char *folder)
{
    /* The linker reads this only if it is given no other. */
    const char *implied = getenv("LD_RUN_PATH");
    if (!line->has_run_path && implied && *implied)
        WORDS_ADD(&line->words, "-Xlinker", "-rpath", "-Xlinker", implied);
    /* The newer kind would keep a library from inheriting its program's. */
    else if (!line->has_run_path)
        words_add(&line->words, "-Wl,--disable-new-dtags");
    WORDS_ADD(&line->words, "-Xlinker", "-rpath", "-Xlinker", folder);
}

struct words link_arguments(struct words passed, const char *chosen)
{
    /* The linker judges a library that the user names, which may be for another processor. */
    char *library = chosen ? realpath(chosen, NULL) : library_find(NULL);
    if (!library)
        fail("cannot use the library %s: %s", chosen, strerror(errno));
    char *folder = private_folder(library);
    struct line line = {.archive = text_format("%s/" ARCHIVE_NAME, folder)};
    if (access(line.archive, F_OK) != 0)
        line.archive = link_companion(ARCHIVE_NAME);

    /* The library comes first, so that its malloc wins. */
    WORDS_ADD(&line.words, "-Wl,--push-state,--no-as-needed", "-Xlinker", library,
              "-Wl,--pop-state");
    size_t taken = 0;
    while (taken < passed.count && strcmp(passed.list[taken], "--") != 0)
        taken += add_argument(&line, passed.list + taken, passed.count - taken);
    /* Nothing but inputs may follow "--", and ours must. */
    while (++taken < passed.count) {
        char *input = passed.list[taken];
        input = input[0] == '-' && input[1] ? text_format("./%s", input) : input;
        add_argument(&line, &input, 1);
    }
    add_archive(&line);
    add_run_path(&line, folder);
    return line.words;
}
