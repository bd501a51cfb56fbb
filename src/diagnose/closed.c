#include "diagnose/closed.h"

#include "base/sys.h"
#include "diagnose/images.h"
#include "diagnose/unwind.h"
#include "harden/checks.h"
#include "os/sandbox.h"

#include <link.h>
#include <string.h>

enum { MOST_MODULES = 2048, PATH_BYTES = 480, ADDRESS_BITS = 48 };

/* Every module that was loaded at the time of some dlclose. */
static struct module {
    uintptr_t start, end, bias; /* `end` is 0 if the entry is unused */
    uint64_t gone_in;           /* the first era without it, or 0 while it is loaded */
    char path[PATH_BYTES];
} * modules;
static _Atomic size_t module_count;
static _Atomic uint64_t present_era;

#define for_each_module(each) \
    for (struct module *each = modules; each != modules + load_acquire(&module_count); each++)

static bool is_same_place(const struct module *module, uintptr_t start, uintptr_t end)
{
    return module->start == start && module->end == end;
}

static struct module *vacant_entry(void)
{
    struct module *oldest = NULL;
    for_each_module (module) {
        if (!module->end)
            return module;
        if (module->gone_in && (!oldest || module->gone_in < oldest->gone_in))
            oldest = module;
    }
    return module_count < MOST_MODULES ? &modules[atomic_fetch_add(&module_count, 1)] : oldest;
}

static void set_path(struct module *module, const char *path)
{
    if (strlen(path) < sizeof module->path)
        memcpy(module->path, path, strlen(path) + 1);
}

static void take_path(const struct mapping *mapping, void *module)
{
    if (mapping->path && mapping->start == ((struct module *)module)->start)
        set_path(module, mapping->path);
}

static int note_loaded(struct dl_phdr_info *info, size_t size, void *unused)
{
    (void)size, (void)unused;
    struct image image = image_of(info);
    if (!*image.name || (!modules && !(modules = sys_map_anywhere(MOST_MODULES * sizeof *modules))))
        return 0;
    for_each_module (module)
        if (!module->gone_in && is_same_place(module, image.start, image.end))
            return 0;
    struct module *module = vacant_entry();
    if (!module)
        return 0;
    *module = (struct module){image.start, image.end, image.bias, .path = "?"};
    set_path(module, image.name);
    /* The program may have left that directory. Only a tool for testing may open a file here. */
    if (*image.name != '/' && checks.sites && !sandbox_is_brokered())
        images_each_mapping(take_path, module);
    return 0;
}

/* A plugin that comes and goes in one place takes one entry. */
static void note_gone(struct module *gone, uint64_t era)
{
    struct module *last_there = NULL;
    for_each_module (module)
        if (module->gone_in && module->start < gone->end && gone->start < module->end &&
            (!last_there || module->gone_in > last_there->gone_in))
            last_there = module;
    if (last_there && is_same_place(last_there, gone->start, gone->end) &&
        !strcmp(last_there->path, gone->path)) {
        gone->end = 0;
        gone = last_there;
    }
    gone->gone_in = era;
}

/* Called for the first module only, so as to run under the loader's lock. */
static int note_all_gone(struct dl_phdr_info *info, size_t size, void *unused)
{
    (void)size, (void)unused;
    static unsigned long long unloadings_seen;
    if (info->dlpi_subs == unloadings_seen)
        return 1;
    unloadings_seen = info->dlpi_subs;
    uint64_t era = load_relaxed(&present_era) + 1;
    struct image image;
    for_each_module (module)
        if (module->end && !module->gone_in &&
            !(image_around(module->start, &image) && image.bias == module->bias))
            note_gone(module, era);
    store_release(&present_era, era);
    unwind_forget_rules();
    return 1;
}

void closed_settle(void)
{
    if (unwind_was_used())
        dl_iterate_phdr(note_all_gone, NULL);
}

void closed_prepare(void)
{
    closed_settle(); /* glibc closes modules of its own, which we do not see */
    if (unwind_was_used())
        dl_iterate_phdr(note_loaded, NULL);
}

uint64_t closed_era(void)
{
    return load_acquire(&present_era);
}

static uint64_t shift_of(const struct module *module)
{
    return (uint64_t)(module - modules + 1) << ADDRESS_BITS;
}

uint64_t closed_relocate(uint64_t frame, uint64_t era)
{
    const struct module *first = NULL;
    if (era == closed_era())
        return frame;
    for_each_module (module)
        if (module->gone_in > era && frame > module->start && frame <= module->end &&
            (!first || module->gone_in < first->gone_in))
            first = module;
    return first ? frame + shift_of(first) : frame;
}

bool closed_next(size_t *next, struct finding_module *found)
{
    while (*next < load_acquire(&module_count)) {
        const struct module *module = &modules[(*next)++];
        uint64_t shift = shift_of(module);
        *found = (struct finding_module){module->start + shift, module->end + shift,
                                         module->bias + shift, module->path};
        if (module->gone_in)
            return true;
    }
    return false;
}
