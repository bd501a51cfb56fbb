#include "library.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "elf_file.h"
#include "support.h"

#define LIBRARY_NAME "libmarkus.so.1"

/* Where a file of LIBDIR is if the installed tree has moved as a whole, and the command is now in
 * `directory`. */
static char *relocated_path(const char *directory, const char *name)
{
    const char *from = BINDIR "/";
    const char *to = LIBDIR "/";
    size_t shared = 0;
    for (size_t i = 0; from[i] && from[i] == to[i]; i++)
        if (from[i] == '/')
            shared = i + 1;

    SCOPED char *base = text_format("%s", directory);
    for (size_t i = shared; from[i]; i++) {
        char *slash = strrchr(base, '/');
        if (from[i] == '/' && i > 0 && from[i - 1] != '/' && slash)
            *slash = '\0';
    }
    return text_format("%s/%s%s", base, to + shared, name);
}

char *library_find_companion(const char *built_name, const char *installed_name)
{
    SCOPED char *directory = realpath("/proc/self/exe", NULL);
    char *configured = text_format("%s/%s", LIBDIR, installed_name);
    if (!directory)
        return configured;
    *strrchr(directory, '/') = '\0';
    char *built = text_format("%s/%s", directory, built_name);
    if (access(built, F_OK) == 0)
        return built;
    char *relocated = relocated_path(directory, installed_name);
    return access(relocated, F_OK) != 0 && access(configured, F_OK) == 0 ? configured : relocated;
}

char *library_find(const char *chosen)
{
    char *path = chosen ? realpath(chosen, NULL)
                        : library_find_companion(".libs/" LIBRARY_NAME, LIBRARY_NAME);
    if (!chosen && access(path, F_OK) != 0)
        fail("cannot find %s; name the library with --library=FILE", path);
    if (!path)
        fail("cannot use the library %s: %s", chosen, strerror(errno));

    /* The loader would only grumble about a bad file, and run the program unprotected. */
    SCOPED_ELF struct elf_file elf = elf_open(path);
    if (elf.status == ELF_UNREADABLE)
        fail("cannot use the library %s: %s", path, strerror(errno));
    if (elf.status != ELF_NATIVE || !elf_exports(&elf, "markus_is_active"))
        fail("cannot use the library %s: it is not a libmarkus for this machine", path);
    return path;
}

static void prepend(const char *variable, const char *item, const char *separators)
{
    const char *earlier = getenv(variable);
    size_t length = strlen(item);
    if (earlier && strcspn(earlier, separators) == length && text_starts_with(earlier, item))
        return;
    SCOPED char *list =
        earlier && *earlier ? text_format("%s:%s", item, earlier) : text_format("%s", item);
    if (setenv(variable, list, 1) != 0)
        fail("cannot set %s: %s", variable, strerror(errno));
}

void library_preload(const char *library)
{
    if (!strpbrk(library, ": ")) {
        prepend("LD_PRELOAD", library, ": ");
        return;
    }
    /* LD_PRELOAD splits at spaces, but the search path does not. */
    const char *name = path_name(library);
    if (strpbrk(library, ":;") || strchr(name, ' '))
        fail("cannot preload %s: the loader would split this path in two", library);
    SCOPED char *directory = text_format("%.*s", (int)(name - library - 1), library);
    prepend("LD_LIBRARY_PATH", directory, ":;");
    prepend("LD_PRELOAD", name, ": ");
}

void library_unload(void)
{
    const char *earlier = getenv("LD_PRELOAD");
    SCOPED char *list = text_format("%s", earlier ? earlier : ""), *kept = NULL;
    for (char *rest = list, *item; (item = strsep(&rest, ": "));)
        if (*item && !library_is_markus(item))
            text_append(&kept, "%s%s", kept ? ":" : "", item);
    if (kept)
        setenv("LD_PRELOAD", kept, 1);
    else
        unsetenv("LD_PRELOAD");
}

bool library_is_markus(const char *path)
{
    return text_starts_with(path_name(path), "libmarkus.so");
}
