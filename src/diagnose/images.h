/* The loaded modules, as a report needs them. Unlike os/modules.h, this takes no lock from glibc
 * 2.35 on. */
#ifndef MARKUS_DIAGNOSE_IMAGES_H
#define MARKUS_DIAGNOSE_IMAGES_H

#include "base/base.h"
#include "format/maps_parser.h"

struct image {
    uintptr_t start, end, bias;
    const char *name;      /* the loader's, which is empty for the program */
    const uint8_t *frames; /* its .eh_frame_hdr, or NULL */
};

/* Call once the loader may be used. */
void images_init(void);

struct dl_phdr_info;
struct image image_of(const struct dl_phdr_info *info);

bool image_around(uintptr_t address, struct image *module);
bool images_need_no_lock(void);

/* Whether code belongs to glibc or its loader, and whether to the shared libmarkus. */
bool image_is_glibc(uintptr_t address);
bool image_is_ours(uintptr_t address);

/* Visits this process's mappings, if /proc shows them. Needs 16 KiB of stack. */
void images_each_mapping(void (*visit)(const struct mapping *, void *), void *context);

#endif
