/* Compiled twice: for the shared library, and with IN_ARCHIVE for libmarkus.a. */
#include "process/archive.h"

#include "format/archive_note.h"
#include "format/segments.h"

#include <stdint.h>
#include <sys/auxv.h>

#ifdef IN_ARCHIVE

static const struct archive_note note __attribute__((section(".note.markus"), aligned(4), used)) =
    ARCHIVE_NOTE;

/* We reach glibc through the loader, so a fully static program would crash at start. Only the
 * shared glibc has versioned names: this one makes such a link fail. */
void only_in_shared_glibc(void);
__asm__(".symver only_in_shared_glibc, dlinfo@GLIBC_2.34");
static void (*const refuse_static_link)(void) __attribute__((used, retain)) = only_in_shared_glibc;

bool archive_takes_precedence(void)
{
    return false;
}

#else

/* Not dl_iterate_phdr: this may run inside the loader, or before it has finished. */
bool archive_takes_precedence(void)
{
    const Elf64_Phdr *first = (const Elf64_Phdr *)getauxval(AT_PHDR);
    size_t count = getauxval(AT_PHNUM);
    /* PT_PHDR precedes the other segments, and reveals where the program was loaded. */
    if (!count || first->p_type != PT_PHDR)
        return false;
    uintptr_t bias = (uintptr_t)first - first->p_vaddr;
    for_each_segment (each, PT_NOTE, first, count)
        if (archive_note_is_among((const void *)(bias + each->p_vaddr), each->p_memsz))
            return true;
    return false;
}

#endif
