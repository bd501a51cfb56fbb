#include "elf_file.h"

#include <fcntl.h>
#include <gelf.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "format/archive_note.h"
#include "support.h"

/* The linker's name for this command's own header, which says what is native. */
extern const Elf64_Ehdr own_header __asm__("__ehdr_start") __attribute__((visibility("hidden")));

static bool is_in_file(const struct elf_file *elf, const Elf64_Phdr *segment)
{
    return segment->p_offset <= elf->size && segment->p_filesz <= elf->size - segment->p_offset;
}

static enum elf_status read_headers(struct elf_file *elf)
{
    GElf_Ehdr header;
    if (!gelf_getehdr(elf->handle, &header))
        return ELF_OTHER_FORMAT;
    if (header.e_ident[EI_CLASS] != own_header.e_ident[EI_CLASS] ||
        header.e_ident[EI_DATA] != own_header.e_ident[EI_DATA] ||
        header.e_machine != own_header.e_machine)
        return ELF_FOREIGN;
    elf->segments = elf64_getphdr(elf->handle);
    if (!elf->segments || elf_getphdrnum(elf->handle, &elf->segment_count) != 0)
        elf->segment_count = 0;
    return elf->segment_count ? ELF_NATIVE : ELF_OTHER_FORMAT;
}

/* An empty file, or one that is not regular, has no handle. */
struct elf_file elf_open(const char *path)
{
    struct elf_file elf = {.status = ELF_UNREADABLE};
    /* O_NONBLOCK, because opening a FIFO would wait. */
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return elf;
    struct stat status;
    elf_version(EV_CURRENT);
    if (fstat(file, &status) == 0 && S_ISREG(status.st_mode) &&
        (elf.handle = elf_begin(file, ELF_C_READ_MMAP, NULL))) {
        elf.bytes = elf_rawfile(elf.handle, &elf.size);
        elf_cntl(elf.handle, ELF_C_FDDONE);
    }
    close(file);
    elf.status = read_headers(&elf);
    return elf;
}

void elf_close(struct elf_file *elf)
{
    elf_end(elf->handle);
}

const char *elf_interpreter(const struct elf_file *elf)
{
    for_each_segment (each, PT_INTERP, elf->segments, elf->segment_count)
        if (is_in_file(elf, each) && memchr(elf->bytes + each->p_offset, '\0', each->p_filesz))
            return elf->bytes + each->p_offset;
    return NULL;
}

bool elf_has_archive_note(const struct elf_file *elf)
{
    for_each_segment (each, PT_NOTE, elf->segments, elf->segment_count)
        if (is_in_file(elf, each) &&
            archive_note_is_among(elf->bytes + each->p_offset, each->p_filesz))
            return true;
    return false;
}

/* The entries of the first section of a type, or NULL; and the section that has their names. */
static Elf_Data *entries_of(const struct elf_file *elf, uint32_t type, size_t *strings)
{
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; elf->segments && (section = elf_nextscn(elf->handle, section));) {
        if (gelf_getshdr(section, &header) && header.sh_type == type) {
            *strings = header.sh_link;
            return elf_getdata(section, NULL);
        }
    }
    return NULL;
}

static const char *string_at(const struct elf_file *elf, size_t strings, size_t offset)
{
    const char *string = elf_strptr(elf->handle, strings, offset);
    return string ? string : "";
}

bool elf_names(const struct elf_file *elf, int64_t tag, const char *prefix)
{
    size_t strings = 0;
    Elf_Data *entries = entries_of(elf, SHT_DYNAMIC, &strings);
    GElf_Dyn entry;
    for (int i = 0; gelf_getdyn(entries, i, &entry); i++)
        if (entry.d_tag == tag &&
            text_starts_with(string_at(elf, strings, entry.d_un.d_val), prefix))
            return true;
    return false;
}

static bool has_dynamic_symbol(const struct elf_file *elf, const char *name, bool defined)
{
    size_t strings = 0;
    Elf_Data *symbols = entries_of(elf, SHT_DYNSYM, &strings);
    GElf_Sym symbol;
    for (int i = 0; gelf_getsym(symbols, i, &symbol); i++)
        if ((!defined || symbol.st_shndx != SHN_UNDEF) &&
            strcmp(string_at(elf, strings, symbol.st_name), name) == 0)
            return true;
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
