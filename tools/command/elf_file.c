#include "elf_file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "format/archive_note.h"
#include "support.h"

/* The linker's name for this command's own header, which says what is native. */
extern const Elf64_Ehdr own_header __asm__("__ehdr_start") __attribute__((visibility("hidden")));

static bool in_file(const struct elf_file *elf, uint64_t offset, uint64_t size)
{
    return offset <= elf->size && size <= elf->size - offset;
}

/* Returns a table, and sets *count to its length; to 0 if it is not wholly inside the file. */
static const void *table_at(const struct elf_file *elf, uint64_t offset, uint64_t size,
                            size_t entry_size, size_t *count)
{
    bool usable = in_file(elf, offset, size) && offset % sizeof(uint64_t) == 0;
    *count = usable ? size / entry_size : 0;
    return elf->bytes + (usable ? offset : 0);
}

static const char *string_at(const struct elf_file *elf, uint64_t offset, uint64_t size)
{
    if (!in_file(elf, offset, size) || !memchr(elf->bytes + offset, '\0', size))
        return NULL;
    return elf->bytes + offset;
}

/* A string of the table that `section` refers to, or "". */
static const char *linked_string(const struct elf_file *elf, const Elf64_Shdr *section,
                                 uint64_t index)
{
    if (section->sh_link >= elf->section_count)
        return "";
    const Elf64_Shdr *strings = &elf->sections[section->sh_link];
    if (index >= strings->sh_size)
        return "";
    const char *string = string_at(elf, strings->sh_offset + index, strings->sh_size - index);
    return string ? string : "";
}

static bool map_file(struct elf_file *elf, const char *path)
{
    /* O_NONBLOCK, because opening a FIFO would wait. */
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return false;
    struct stat status;
    bool readable = fstat(file, &status) == 0;
    if (readable && S_ISREG(status.st_mode) && status.st_size > 0) {
        void *bytes = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, file, 0);
        readable = bytes != MAP_FAILED;
        if (readable)
            *elf = (struct elf_file){.bytes = bytes, .size = (size_t)status.st_size};
    }
    int cause = errno;
    close(file);
    errno = cause;
    return readable;
}

enum elf_status elf_open(struct elf_file *elf, const char *path)
{
    *elf = (struct elf_file){0};
    if (!map_file(elf, path))
        return ELF_UNREADABLE;
    if (elf->size < sizeof(Elf64_Ehdr) || memcmp(elf->bytes, ELFMAG, SELFMAG) != 0)
        return ELF_OTHER_FORMAT;
    const Elf64_Ehdr *header = (const void *)elf->bytes;
    if (header->e_ident[EI_CLASS] != own_header.e_ident[EI_CLASS] ||
        header->e_ident[EI_DATA] != own_header.e_ident[EI_DATA] ||
        header->e_machine != own_header.e_machine)
        return ELF_FOREIGN;
    elf->segments = table_at(elf, header->e_phoff, header->e_phnum * sizeof(Elf64_Phdr),
                             sizeof(Elf64_Phdr), &elf->segment_count);
    elf->sections = table_at(elf, header->e_shoff, header->e_shnum * sizeof(Elf64_Shdr),
                             sizeof(Elf64_Shdr), &elf->section_count);
    return elf->segment_count ? ELF_NATIVE : ELF_OTHER_FORMAT;
}

void elf_close(struct elf_file *elf)
{
    if (elf->bytes)
        munmap((void *)elf->bytes, elf->size);
    *elf = (struct elf_file){0};
}

const Elf64_Phdr *elf_segment(const struct elf_file *elf, uint32_t type)
{
    for (size_t i = 0; i < elf->segment_count; i++)
        if (elf->segments[i].p_type == type)
            return &elf->segments[i];
    return NULL;
}

const char *elf_interpreter(const struct elf_file *elf)
{
    const Elf64_Phdr *segment = elf_segment(elf, PT_INTERP);
    return segment ? string_at(elf, segment->p_offset, segment->p_filesz) : NULL;
}

bool elf_has_archive_note(const struct elf_file *elf)
{
    for (size_t i = 0; i < elf->segment_count; i++) {
        const Elf64_Phdr *segment = &elf->segments[i];
        if (segment->p_type == PT_NOTE && in_file(elf, segment->p_offset, segment->p_filesz) &&
            archive_note_is_among(elf->bytes + segment->p_offset, segment->p_filesz))
            return true;
    }
    return false;
}

/* The entries of `section` if it has the given type, and otherwise none. */
static const void *entries_of(const struct elf_file *elf, const Elf64_Shdr *section, uint32_t type,
                              size_t entry_size, size_t *count)
{
    uint64_t size = section->sh_type == type ? section->sh_size : 0;
    return table_at(elf, section->sh_offset, size, entry_size, count);
}

bool elf_names(const struct elf_file *elf, int64_t tag, const char *prefix)
{
    for (size_t s = 0; s < elf->section_count; s++) {
        const Elf64_Shdr *section = &elf->sections[s];
        size_t count;
        const Elf64_Dyn *entries = entries_of(elf, section, SHT_DYNAMIC, sizeof *entries, &count);
        for (size_t i = 0; i < count; i++)
            if (entries[i].d_tag == tag &&
                text_starts_with(linked_string(elf, section, entries[i].d_un.d_val), prefix))
                return true;
    }
    return false;
}

static bool has_dynamic_symbol(const struct elf_file *elf, const char *name, bool defined)
{
    for (size_t s = 0; s < elf->section_count; s++) {
        const Elf64_Shdr *section = &elf->sections[s];
        size_t count;
        const Elf64_Sym *symbols = entries_of(elf, section, SHT_DYNSYM, sizeof *symbols, &count);
        for (size_t i = 0; i < count; i++)
            if ((!defined || symbols[i].st_shndx != SHN_UNDEF) &&
                strcmp(linked_string(elf, section, symbols[i].st_name), name) == 0)
                return true;
    }
    return false;
}

bool elf_exports(const struct elf_file *elf, const char *name)
{
    return has_dynamic_symbol(elf, name, true);
}

bool elf_mentions(const struct elf_file *elf, const char *name)
{
    return has_dynamic_symbol(elf, name, false);
}

static const char *symbol_in(const struct elf_file *elf, uint32_t table, uint64_t address,
                             uint64_t *start)
{
    for (size_t s = 0; s < elf->section_count; s++) {
        const Elf64_Shdr *section = &elf->sections[s];
        size_t count;
        const Elf64_Sym *symbols = entries_of(elf, section, table, sizeof *symbols, &count);
        for (size_t i = 0; i < count; i++) {
            const Elf64_Sym *symbol = &symbols[i];
            unsigned type = ELF64_ST_TYPE(symbol->st_info);
            if ((type == STT_FUNC || type == STT_OBJECT) && symbol->st_shndx != SHN_UNDEF &&
                address - symbol->st_value < symbol->st_size) {
                *start = symbol->st_value;
                return linked_string(elf, section, symbol->st_name);
            }
        }
    }
    return NULL;
}

const char *elf_symbol_at(const struct elf_file *elf, uint64_t address, uint64_t *start)
{
    const char *name = symbol_in(elf, SHT_DYNSYM, address, start);
    return name ? name : symbol_in(elf, SHT_SYMTAB, address, start);
}
