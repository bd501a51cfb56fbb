/* The walk over ELF program headers, of a loaded module or of a file. */
#ifndef MARKUS_FORMAT_SEGMENTS_H
#define MARKUS_FORMAT_SEGMENTS_H

#include <elf.h>

#define for_each_segment(each, type, first, count)                            \
    for (const Elf64_Phdr *each = (first); each != (first) + (count); each++) \
        if (each->p_type == (type))

#endif
