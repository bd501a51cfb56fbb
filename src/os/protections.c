#include "os/protections.h"

#include "base/options.h"
#include "base/report.h"
#include "format/segments.h"
#include "format/text.h"
#include "os/modules.h"

#include <stdlib.h>

unsigned protections_in_force;

/* Those of which the user has been told that they are idle. */
static _Atomic unsigned reported;
static bool serving;

struct survey {
    struct segment own_code;
    unsigned noted;
    bool glibc_seen, after_glibc;
};

static int read_module(struct dl_phdr_info *module, size_t size, void *context)
{
    struct survey *survey = context;
    (void)size;
    survey->glibc_seen |= text_ends_with(module->dlpi_name, "/libc.so.6");
    for_each_segment (each, PT_NOTE, module->dlpi_phdr, module->dlpi_phnum)
        survey->noted |=
            protections_in_notes((const void *)(module->dlpi_addr + each->p_vaddr), each->p_memsz);
    for_each_segment (each, PT_LOAD, module->dlpi_phdr, module->dlpi_phnum)
        if (module->dlpi_addr + each->p_vaddr == survey->own_code.start)
            survey->after_glibc = survey->glibc_seen;
    return 0;
}

bool protections_choose(void)
{
    static void *(*const volatile public_malloc)(size_t) = malloc;
    struct survey survey = {.own_code = segment_around((uintptr_t)read_module)};
    bool bound_to_own_malloc =
        (uintptr_t)public_malloc - survey.own_code.start < survey.own_code.bytes;
    dl_iterate_phdr(read_module, &survey);
    if (!survey.after_glibc)
        protections_in_force =
            survey.noted | protections_parse(option_text(OPT_protect), option(protect)).protections;
    else if (bound_to_own_malloc && !survey.noted)
        report("a library that is opened with RTLD_DEEPBIND is not protected: markus is not this "
               "program's malloc");
    return !survey.after_glibc || !(survey.noted || bound_to_own_malloc);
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
