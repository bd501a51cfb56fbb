#include "os/protections.h"

#include "base/options.h"
#include "base/report.h"

#include <link.h>
#include <stdlib.h>
#include <string.h>

unsigned protections_in_force;

/* Those of which the user has been told that they are idle. */
static _Atomic unsigned reported;
static bool serving;

struct survey {
    unsigned noted;
    bool glibc_seen, after_glibc, bound_to_own_malloc;
};

static bool holds(const struct dl_phdr_info *module, const Elf64_Phdr *segment, uintptr_t address)
{
    return address - module->dlpi_addr - segment->p_vaddr < segment->p_memsz;
}

static int read_module(struct dl_phdr_info *module, size_t size, void *context)
{
    static void *(*const volatile public_malloc)(size_t) = malloc;
    struct survey *survey = context;
    (void)size;
    const char *name = strrchr(module->dlpi_name, '/');
    survey->glibc_seen |= name && !strcmp(name, "/libc.so.6");
    for (size_t i = 0; i < module->dlpi_phnum; i++) {
        const Elf64_Phdr *segment = &module->dlpi_phdr[i];
        if (segment->p_type == PT_NOTE)
            survey->noted |= protections_in_notes(
                (const void *)(module->dlpi_addr + segment->p_vaddr), segment->p_memsz);
        if (segment->p_type == PT_LOAD && holds(module, segment, (uintptr_t)read_module)) {
            survey->after_glibc = survey->glibc_seen;
            survey->bound_to_own_malloc = holds(module, segment, (uintptr_t)public_malloc);
        }
    }
    return 0;
}

bool protections_choose(void)
{
    struct survey survey = {0};
    dl_iterate_phdr(read_module, &survey);
    if (!survey.after_glibc)
        protections_in_force =
            survey.noted | protections_parse(option_text(OPT_protect), option(protect)).protections;
    else if (survey.bound_to_own_malloc && !survey.noted)
        report("a library that is opened with RTLD_DEEPBIND is not protected: markus is not this "
               "program's malloc");
    return !survey.after_glibc || !(survey.noted || survey.bound_to_own_malloc);
}

void protections_note_serving(void)
{
    serving = true;
}

static void report_idle(unsigned idle, const char *cause)
{
    char names[PROTECTIONS_TEXT_BYTES];
    if (!(idle &= ~atomic_fetch_or(&reported, idle)))
        return;
    report("code built with --protect=%s runs without it: %s", protections_text(idle, names),
           cause);
    if (option(on_idle_protection) == ON_IDLE_ABORT)
        abort();
}

void protections_give_up(unsigned protections, const char *cause)
{
    protections_in_force &= ~protections;
    report_idle(protections, cause);
}

void protections_add_module(unsigned needed)
{
    if (serving)
        report_idle(needed & ~protections_in_force,
                    "it was loaded after the program had started; use 'markus run --protect'");
    else
        report_idle(needed, "markus is not this program's malloc");
}
