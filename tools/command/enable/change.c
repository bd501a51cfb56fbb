#include "change.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/support.h"
#include "target.h"

enum {
    MOST_BYTES = 1 << 20,
    FILE_MODE = 0644,
    PROGRAM_MODE = 0755,
    FOLDER_MODE = 0755,
    MODE_BITS = 07777
};

char *change_read(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0) {
        if (errno != ENOENT && errno != ENOTDIR)
            fail("cannot read %s: %s", path, strerror(errno));
        return NULL;
    }
    if (!S_ISREG(status.st_mode) || status.st_size > MOST_BYTES)
        fail("cannot use %s: it is not a regular file of at most 1 MiB", path);
    char *text = file_read(path);
    if (!text)
        fail("cannot read %s: %s", path, strerror(errno));
    if (strlen(text) != (size_t)status.st_size)
        fail("cannot use %s: it is not text", path);
    return text;
}

static char *parent_of(const char *path)
{
    size_t length = (size_t)(path_name(path) - path);
    return length ? text_format("%.*s", (int)(length > 1 ? length - 1 : 1), path)
                  : text_format(".");
}

/* People keep their dot files elsewhere at home, behind links. A link to anything else leads to a
 * file that is not ours to change. */
static char *file_behind(const char *path)
{
    struct stat status;
    if (lstat(path, &status) != 0 || !S_ISLNK(status.st_mode))
        return text_format("%s", path);
    char *real = path_resolve(path), *home = path_resolve(folder_of_home());
    if (!real || !home || !text_starts_with(real, text_format("%s/", home)))
        fail("cannot change %s: it is a link that leads %s", path,
             real ? "out of your home folder" : "nowhere");
    return real;
}

static void check_allowed(const char *path)
{
    char *folder = parent_of(file_behind(path));
    while (access(folder, F_OK) != 0 && errno == ENOENT)
        folder = parent_of(folder);
    if (access(text_format("%s/", folder), W_OK) != 0)
        fail("cannot write in %s: %s%s", folder, strerror(errno),
             errno == EACCES && !text_starts_with(folder, folder_of_home()) ? "; try sudo" : "");
}

static void make_folders(const char *folder)
{
    if (access(folder, F_OK) == 0)
        return;
    make_folders(parent_of(folder));
    if (mkdir(folder, FOLDER_MODE) != 0 && errno != EEXIST)
        fail("cannot make %s: %s", folder, strerror(errno));
}

/* Whatever happens, the file is either the old one or the new one. */
static void replace_file(const char *path, const char *text, mode_t mode)
{
    make_folders(parent_of(path));
    char *partial = text_format("%s/.markus-%d", parent_of(path), getpid());
    int fd = open(partial, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    struct stat old;
    bool good = fd >= 0;
    if (good && stat(path, &old) == 0)
        good = (fchown(fd, old.st_uid, old.st_gid) == 0 || errno == EPERM) &&
               fchmod(fd, old.st_mode & MODE_BITS) == 0;
    if (!good || dprintf(fd, "%s", text) < 0 || fsync(fd) != 0 || close(fd) != 0 ||
        rename(partial, path) != 0) {
        int cause = errno;
        unlink(partial);
        fail("cannot write %s: %s", path, strerror(cause));
    }
}

static void remove_file(const struct change *change)
{
    if (unlink(change->path) != 0)
        fail("cannot remove %s: %s", change->path, strerror(errno));
    const char *folder = change->path;
    for (unsigned part = 1; part < change->made; part++)
        if (rmdir(folder = parent_of(folder)) != 0)
            break;
}

static void print_missing(char sign, const char *text, const char *from)
{
    char *others = text_format("\n%s\n", from ? from : "");
    for (char **line = lines_of(text); *line; line++) {
        (*line)[strcspn(*line, "\n")] = '\0';
        if (!strstr(others, text_format("\n%s\n", *line)))
            printf("  %c %s\n", sign, text_make_printable(*line));
    }
}

static bool make_one(const struct change *change, bool dry_run)
{
    const char *before = change_read(change->path);
    if (before && change->text ? strcmp(before, change->text) == 0 : before == change->text)
        return false;
    if (!change->text) {
        if (!dry_run)
            remove_file(change);
        printf("%s %s\n", dry_run ? "Would remove" : "Removed", change->path);
        return true;
    }
    if (!dry_run)
        replace_file(file_behind(change->path), change->text,
                     change->is_program ? PROGRAM_MODE : FILE_MODE);
    if (change->is_derived) {
        printf("%s %s\n", dry_run ? "Would update" : "Updated", change->path);
        return true;
    }
    if (before && !change->origin)
        printf("%s %s:\n", dry_run ? "Would change" : "Changed", change->path);
    else
        printf("%s %s%s%s:\n", dry_run ? "Would write" : "Wrote", change->path,
               change->origin ? ", a copy of " : "", change->origin ? change->origin : "");
    if (change->origin)
        before = change_read(change->origin);
    print_missing('-', before, change->text);
    print_missing('+', change->text, before);
    return true;
}

bool changes_make(const struct changes *changes, bool dry_run)
{
    for (size_t i = 0; i < changes->count && !dry_run; i++)
        check_allowed(changes->each[i].path);
    bool any = false;
    for (size_t i = 0; i < changes->count; i++)
        any |= make_one(&changes->each[i], dry_run);
    return any;
}
