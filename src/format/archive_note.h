/* A program that is linked with libmarkus.a carries an ELF note of this owner, which survives
 * stripping. The command and a preloaded copy of the library both look for it. */
#ifndef MARKUS_FORMAT_ARCHIVE_NOTE_H
#define MARKUS_FORMAT_ARCHIVE_NOTE_H

#include <elf.h>
#include <stdbool.h>
#include <string.h>

struct archive_note {
    Elf64_Nhdr header;
    char owner[8];
};

#define ARCHIVE_NOTE                                         \
    {                                                        \
        {.n_namesz = sizeof "markus", .n_type = 1}, "markus" \
    }

/* `notes` is the contents of a PT_NOTE segment. */
static inline bool archive_note_is_among(const void *notes, size_t size)
{
    static const struct archive_note wanted = ARCHIVE_NOTE;
    return memmem(notes, size, &wanted, sizeof wanted) != NULL;
}

#endif
