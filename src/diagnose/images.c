#include "diagnose/images.h"

#include "base/sys.h"
#include "format/segments.h"
#include "os/modules.h"

#include <gnu/libc-version.h>
#include <link.h>

/* glibc's struct dl_find_object, which older headers lack. */
struct found_object {
    uint64_t flags;
    uintptr_t start, end;
    const struct link_map *map;
    const uint8_t *frames;
    uint64_t reserved[7];
};

static int (*find_object)(uintptr_t address, struct found_object *found);

void images_init(void)
{
    static const char name[] = "_dl_find_object";
    find_object = module_address_of(modules_find_definer(modules_first(), name), name);
}

struct image image_of(const struct dl_phdr_info *info)
{
    struct image module = {UINTPTR_MAX, 0, info->dlpi_addr, info->dlpi_name, NULL};
    for_each_segment (each, PT_GNU_EH_FRAME, info->dlpi_phdr, info->dlpi_phnum)
        module.frames = (const uint8_t *)(module.bias + each->p_vaddr);
    for_each_segment (each, PT_LOAD, info->dlpi_phdr, info->dlpi_phnum) {
        module.start = min_size(module.start, module.bias + each->p_vaddr - each->p_offset);
        module.end = max_size(module.end, module.bias + each->p_vaddr + each->p_memsz);
    }
    return module;
}

/* The module's start is the address that is sought, until it is found. */
static int take_if_around(struct dl_phdr_info *info, size_t size, void *result)
{
    (void)size;
    struct image module = image_of(info);
    uintptr_t sought = ((struct image *)result)->start;
    if (sought < module.start || sought >= module.end)
        return 0;
    *(struct image *)result = module;
    return 1;
}

bool image_around(uintptr_t address, struct image *module)
{
    module->start = address;
    if (!find_object)
        return dl_iterate_phdr(take_if_around, module);
    struct found_object found;
    if (find_object(address, &found))
        return false;
    *module =
        (struct image){found.start, found.end, found.map->l_addr, found.map->l_name, found.frames};
    return true;
}

bool images_need_no_lock(void)
{
    return find_object;
}

static bool is_in(const struct image *module, uintptr_t address)
{
    return address >= module->start && address < module->end;
}

bool image_is_glibc(uintptr_t address)
{
    struct image module;
    return image_around(address, &module) &&
           (is_in(&module, (uintptr_t)gnu_get_libc_version()) || is_in(&module, _r_debug.r_brk));
}

bool image_is_ours(uintptr_t address)
{
    static THREAD_LOCAL struct image ours;
    if (unlikely(!ours.name) && !image_around((uintptr_t)image_is_ours, &ours))
        return false;
    return is_in(&ours, address) && *ours.name;
}

void images_each_mapping(void (*visit)(const struct mapping *, void *), void *context)
{
    char text[PATH_MAX];
    struct maps_parser parser = {.found = visit, .context = context};
    int fd = sys_open("/proc/thread-self/maps", O_RDONLY);
    if (fd < 0)
        return;
    for (long got; (got = sys_read(fd, text, sizeof text)) > 0;)
        maps_parser_feed(&parser, text, (size_t)got);
    maps_parser_finish(&parser);
    sys(close, fd);
}
