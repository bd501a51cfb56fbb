#include "os/protections.h"

#include "base/report.h"

#include <link.h>
#include <stdlib.h>

unsigned protections_in_force;

/* Those that were chosen, or of which the user has been told that they are idle. */
static _Atomic unsigned accounted_for;
static bool serving;

static bool holds(const struct dl_phdr_info *module, const Elf64_Phdr *segment, uintptr_t address)
{
    return address - module->dlpi_addr - segment->p_vaddr < segment->p_memsz;
}

static int read_module(struct dl_phdr_info *module, size_t size, void *unused)
{
    static void *(*const volatile public_malloc)(size_t) = malloc;
    (void)size, (void)unused;
    for (size_t i = 0; i < module->dlpi_phnum; i++) {
        const Elf64_Phdr *segment = &module->dlpi_phdr[i];
        if (segment->p_type == PT_NOTE)
            protections_in_force |= protections_in_notes(
                (const void *)(module->dlpi_addr + segment->p_vaddr), segment->p_memsz);
        if (segment->p_type == PT_LOAD && holds(module, segment, (uintptr_t)read_module))
            serving = holds(module, segment, (uintptr_t)public_malloc);
    }
    return 0;
}

void protections_choose(void)
{
    dl_iterate_phdr(read_module, NULL);
    if (!serving)
        protections_in_force = 0;
    store_relaxed(&accounted_for, protections_in_force);
}

void protections_add_module(unsigned needed)
{
    unsigned idle = needed & ~atomic_fetch_or(&accounted_for, needed);
    char names[PROTECTIONS_TEXT_BYTES];
    if (idle)
        report("code built with --protect=%s runs without it: %s", protections_text(idle, names),
               serving ? "it was loaded after the program had started"
                       : "markus is not this program's malloc");
}
