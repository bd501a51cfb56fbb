#include "groups.h"

#include <stdlib.h>
#include <string.h>

#include "common/library.h"
#include "common/support.h"

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static void drop_library_frames(struct stack *stack, const struct symbols *symbols)
{
    const struct module *module;
    while (stack->frames[0] && (module = symbols_module(symbols, stack->frames[0])) &&
           library_is_markus(module->path)) {
        memmove(stack->frames, stack->frames + 1, sizeof stack->frames - sizeof *stack->frames);
        stack->frames[DANGLING_FRAMES_MAX - 1] = 0;
    }
}

static struct group group_of_one(const struct held_block *block, const struct symbols *symbols)
{
    struct group group = {
        .bytes = block->size,
        .blocks = 1,
        .example = *block,
        .holder_start = block->holder_address,
    };
    drop_library_frames(&group.example.allocated, symbols);
    drop_library_frames(&group.example.freed, symbols);
    drop_library_frames(&group.example.holder_allocated, symbols);

    if (block->kind == HOLDER_GLOBAL || block->kind == HOLDER_MAPPING) {
        const struct module *module = symbols_module(symbols, block->pointer_address);
        if (module) {
            group.example.kind = HOLDER_GLOBAL;
            group.module = module;
            group.holder_start = 0;
            group.variable = symbols_name_at(module, block->pointer_address, &group.holder_start);
        }
    }
    return group;
}

static bool is_own_code(const struct symbols *symbols, uint64_t frame)
{
    const struct module *module = symbols_module(symbols, frame - 1);
    return !module || place_is_own(module->path, NULL);
}

static bool passes_through_exit(const struct symbols *symbols, const struct stack *stack)
{
    for (size_t i = 0; i < DANGLING_FRAMES_MAX && stack->frames[i]; i++) {
        const struct module *module = symbols_module(symbols, stack->frames[i] - 1);
        uint64_t start;
        const char *name = module && text_starts_with(path_name(module->path), "libc.so")
                               ? symbols_name_at(module, stack->frames[i] - 1, &start)
                               : NULL;
        if (name && strcmp(name, "exit") == 0)
            return true;
    }
    return false;
}

static enum standing standing_of(const struct group *group, const struct symbols *symbols)
{
    const struct held_block *block = &group->example;
    if (passes_through_exit(symbols, &block->freed))
        return FREED_AT_EXIT;
    bool own_holder = group->module ? place_is_own(group->module->path, NULL)
                                    : block->kind == HOLDER_HEAP &&
                                          is_own_code(symbols, block->holder_allocated.frames[0]);
    if (!own_holder && !is_own_code(symbols, block->allocated.frames[0]) &&
        !is_own_code(symbols, block->freed.frames[0]))
        return LIBRARY_MATTER;
    if (block->kind == HOLDER_GLOBAL || block->kind == HOLDER_HEAP)
        return IN_A_VARIABLE;
    return block->kind == HOLDER_STACK ? ON_A_STACK : PERHAPS_LEFT;
}

static int compare_stories(const struct group *a, const struct group *b)
{
    const struct held_block *x = &a->example;
    const struct held_block *y = &b->example;
    const int orders[] = {
        memcmp(x->allocated.frames, y->allocated.frames, sizeof x->allocated.frames),
        memcmp(x->freed.frames, y->freed.frames, sizeof x->freed.frames),
        COMPARE(x->kind, y->kind),
        COMPARE(x->thread, y->thread),
        COMPARE((uintptr_t)a->module, (uintptr_t)b->module),
        COMPARE((uintptr_t)a->variable, (uintptr_t)b->variable),
        memcmp(x->holder_allocated.frames, y->holder_allocated.frames,
               sizeof x->holder_allocated.frames),
    };
    for (size_t i = 0; i < COUNT_OF(orders); i++)
        if (orders[i])
            return orders[i];
    return 0;
}

static int compare_sizes(const struct group *a, const struct group *b)
{
    int order = COMPARE(b->bytes, a->bytes);
    return order ? order : COMPARE(a->example.address, b->example.address);
}

static int most_telling_first(const void *left, const void *right)
{
    const struct group *a = left, *b = right;
    return a->standing == b->standing ? compare_sizes(a, b) : COMPARE(b->standing, a->standing);
}

static int by_story(const void *left, const void *right)
{
    int order = compare_stories(left, right);
    return order ? order : compare_sizes(left, right);
}

struct group *groups_make(const struct record *record, const struct symbols *symbols, size_t *count)
{
    struct group *groups = calloc(record->block_count + 1, sizeof *groups);
    if (!groups)
        fail("out of memory");
    for (size_t i = 0; i < record->block_count; i++)
        groups[i] = group_of_one(&record->blocks[i], symbols);
    qsort(groups, record->block_count, sizeof *groups, by_story);

    size_t kept = 0;
    for (size_t i = 0; i < record->block_count; i++) {
        if (kept && compare_stories(&groups[kept - 1], &groups[i]) == 0) {
            groups[kept - 1].bytes += groups[i].bytes;
            groups[kept - 1].blocks++;
        } else {
            groups[kept++] = groups[i];
        }
    }
    for (size_t i = 0; i < kept; i++)
        groups[i].standing = standing_of(&groups[i], symbols);
    qsort(groups, kept, sizeof *groups, most_telling_first);
    *count = kept;
    return groups;
}
