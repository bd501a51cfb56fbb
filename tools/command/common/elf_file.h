/* What the command asks of a program or library, which may be damaged. libelf does the reading. */
#ifndef MARKUS_COMMAND_ELF_FILE_H
#define MARKUS_COMMAND_ELF_FILE_H

#include <libelf.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "format/segments.h"

enum elf_status { ELF_NATIVE, ELF_FOREIGN, ELF_OTHER_FORMAT, ELF_UNREADABLE };

struct elf_file {
    enum elf_status status;
    Elf *handle;
    const char *bytes;
    size_t size;
    const Elf64_Phdr *segments;
    size_t segment_count;
};

/* ELF_UNREADABLE leaves the cause in errno. Whatever the result, `bytes` and `size`
 * describe what could be read. Only a native file has segments and symbols. */
struct elf_file elf_open(const char *path);

/* For a variable that holds one: closes it at the end of its scope. */
#define SCOPED_ELF __attribute__((cleanup(elf_close)))
void elf_close(struct elf_file *elf);

/* The path of the loader that the file asks for, or NULL. */
const char *elf_interpreter(const struct elf_file *elf);

/* Whether the program is linked with libmarkus.a. */
bool elf_has_archive_note(const struct elf_file *elf);

/* Whether a string in the dynamic section (DT_NEEDED, DT_SONAME) starts with `prefix`. */
bool elf_names(const struct elf_file *elf, int64_t tag, const char *prefix);

/* Whether the file defines a dynamic symbol; or either defines or needs it. */
bool elf_exports(const struct elf_file *elf, const char *name);
bool elf_mentions(const struct elf_file *elf, const char *name);

#endif
