/* markus core: with tags, a core dump holds the heap once, in the first alias. This adds headers
 * that show the same bytes in the others, which is where most pointers lead. */
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "commands.h"
#include "common/support.h"
#include "format/segments.h"
#include "format/tag_format.h"

#define ALIAS_BYTES ((uint64_t)1 << ALIAS_SHIFT)

/* An entry of the note NT_FILE, which lists every mapping of shared memory, dumped or not. */
struct mapped {
    uint64_t start, end, offset;
};

struct core {
    const char *path;
    int file;
    uint64_t size;
    Elf64_Ehdr header;
    Elf64_Phdr *segments;
    struct mapped *mapped;
    size_t mapped_count;
};

static void print_help(void)
{
    puts("Usage: markus core FILE...\n"
         "Mend the core dump of a program that was built with --protect=tags, so that a\n"
         "debugger can follow its pointers. FILE is changed in place, and loses nothing.");
}

static void *read_part(const struct core *core, uint64_t offset, uint64_t size)
{
    void *part = offset <= core->size && size <= core->size - offset ? malloc(size + 1) : NULL;
    if (!part || pread(core->file, part, size, (off_t)offset) != (ssize_t)size)
        fail("%s is cut short or damaged", core->path);
    return part;
}

static void read_mappings(struct core *core, const Elf64_Phdr *notes)
{
    enum { NOTE_ALIGNMENT = 4, LEAD_BYTES = 2 * sizeof(uint64_t) };
    SCOPED char *text = read_part(core, notes->p_offset, notes->p_filesz);
    for (uint64_t at = 0; at + sizeof(Elf64_Nhdr) <= notes->p_filesz;) {
        Elf64_Nhdr note;
        memcpy(&note, text + at, sizeof note);
        uint64_t contents =
            at + sizeof note + (note.n_namesz + 3ULL) / NOTE_ALIGNMENT * NOTE_ALIGNMENT;
        at = contents + (note.n_descsz + 3ULL) / NOTE_ALIGNMENT * NOTE_ALIGNMENT;
        if (note.n_type != NT_FILE || note.n_descsz < LEAD_BYTES || at > notes->p_filesz)
            continue;
        memcpy(&core->mapped_count, text + contents, sizeof core->mapped_count);
        if (core->mapped_count > note.n_descsz / sizeof(struct mapped))
            fail("%s is cut short or damaged", core->path);
        core->mapped = read_part(core, notes->p_offset + contents + LEAD_BYTES,
                                 core->mapped_count * sizeof(struct mapped));
    }
}

static void open_core(struct core *core)
{
    if ((core->file = open(core->path, O_RDWR | O_CLOEXEC | O_NONBLOCK)) < 0)
        fail("cannot open %s for writing: %s", core->path, strerror(errno));
    const Elf64_Ehdr *header = &core->header;
    if (pread(core->file, &core->header, sizeof *header, 0) != sizeof *header ||
        memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 || header->e_ident[EI_CLASS] != ELFCLASS64 ||
        header->e_type != ET_CORE)
        fail("%s is not a core dump; if it is compressed, unpack it first", core->path);
    if (header->e_phnum == PN_XNUM)
        fail("%s has too many mappings", core->path);
    core->size = (uint64_t)lseek(core->file, 0, SEEK_END);
    core->segments = read_part(core, header->e_phoff, header->e_phnum * sizeof(Elf64_Phdr));
    for_each_segment (each, PT_NOTE, core->segments, header->e_phnum)
        read_mappings(core, each);
}

static bool is_mapped(const struct core *core, uint64_t address)
{
    for (size_t i = 0; i < core->mapped_count; i++)
        if (address >= core->mapped[i].start && address < core->mapped[i].end)
            return true;
    return false;
}

/* Whether the segment lies in the alias of a tag. */
static bool is_in_alias(const struct core *core, const Elf64_Phdr *segment, uint64_t tag)
{
    uint64_t first = segment->p_vaddr - tag * ALIAS_BYTES;
    for (size_t other = 0; other < TAG_COUNT; other++)
        if (!is_mapped(core, first + other * ALIAS_BYTES))
            return false;
    return segment->p_type == PT_LOAD;
}

static bool is_in_later_alias(const struct core *core, const Elf64_Phdr *segment)
{
    for (size_t tag = 1; tag < TAG_COUNT; tag++)
        if (is_in_alias(core, segment, tag))
            return true;
    return false;
}

static int by_address(const void *one, const void *other)
{
    const Elf64_Phdr *a = one, *b = other;
    return COMPARE(a->p_vaddr, b->p_vaddr);
}

/* The new table goes after all else, and counts only once the file's header points to it. */
static void write_table(struct core *core, Elf64_Phdr *table, size_t count)
{
    if (count >= PN_XNUM)
        fail("%s has too many mappings", core->path);
    size_t bytes = count * sizeof *table;
    core->header.e_phnum = (Elf64_Half)count;
    core->header.e_phoff =
        (core->size + sizeof(uint64_t) - 1) / sizeof(uint64_t) * sizeof(uint64_t);
    errno = ENOSPC; /* what a short write means */
    if (pwrite(core->file, table, bytes, (off_t)core->header.e_phoff) != (ssize_t)bytes ||
        pwrite(core->file, &core->header, sizeof core->header, 0) != sizeof core->header)
        fail("cannot write %s: %s", core->path, strerror(errno));
}

static void mend(const char *path)
{
    struct core core = {.path = path};
    open_core(&core);
    SCOPED Elf64_Phdr *table = NULL;
    size_t count = 0;
    bool has_heap = false;
    for (const Elf64_Phdr *each = core.segments; each < core.segments + core.header.e_phnum;
         each++) {
        if (each->p_offset + each->p_filesz > core.size) /* the table would pass for its bytes */
            fail("%s is cut short or damaged", path);
        bool is_heap = is_in_alias(&core, each, 0);
        size_t copies = is_heap ? TAG_COUNT : !is_in_later_alias(&core, each);
        has_heap |= is_heap && each->p_filesz;
        for (size_t tag = 0; tag < copies; tag++) {
            Elf64_Phdr *copy = ARRAY_APPEND(table, count);
            *copy = *each;
            copy->p_vaddr += tag * ALIAS_BYTES;
        }
    }
    if (has_heap)
        qsort(table, count, sizeof *table, by_address);
    if (!has_heap)
        printf("%s holds no heap with tags, and is left as it is\n", path);
    else if (count != core.header.e_phnum ||
             memcmp(table, core.segments, count * sizeof *table) != 0)
        write_table(&core, table, count);
    free(core.segments);
    free(core.mapped);
    close(core.file);
}

int command_core(char **arguments)
{
    if (*arguments && strcmp(*arguments, "--") == 0)
        arguments++;
    else if (*arguments && **arguments == '-')
        flag_fallback(*arguments, "markus core", print_help);
    if (!*arguments)
        fail("no file given; see 'markus core --help'");
    for (; *arguments; arguments++)
        mend(*arguments);
    return 0;
}
