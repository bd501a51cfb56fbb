#include "heap/size_class.h"

#include "base/options.h"
#include "os/pages.h"

const uint16_t class_bytes[CLASS_COUNT] = {0, SIZE_CLASSES};
struct classes classes = {.trail_bytes = PADDING_BYTES};

void classes_init(bool fast_path)
{
    invariant(class_bytes[CLASS_COUNT - 1] == SMALL_MAX_BYTES);
    for (size_t granules = 0, index = 1; granules < COUNT(classes.of_last_byte); granules++) {
        index += class_bytes[index] <= granules * GRANULE_BYTES;
        classes.of_last_byte[granules] = (uint8_t)index;
    }
    classes.small_limit = min_size(option(unmap) ? option(unmap_min) : SIZE_MAX, SMALL_MAX_BYTES);
    classes.fast_limit = fast_path ? classes.small_limit : 0;
}

unsigned size_class_for(size_t request, size_t alignment)
{
    /* Page-aligned blocks are the ones that programs protect and lock, so they share no page. */
    size_t last = align_up(classes.lead_bytes, alignment) + request + classes.trail_bytes - 1;
    if (max_size(request, last) >= classes.small_limit ||
        alignment >= min_size(page_bytes, UNIT_BYTES))
        return 0;
    unsigned index = classes.of_last_byte[last / GRANULE_BYTES];
    while (index < CLASS_COUNT && (class_bytes[index] & (alignment - 1)))
        index++;
    return index < CLASS_COUNT ? index : 0;
}
