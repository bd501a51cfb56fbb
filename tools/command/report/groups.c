#include "groups.h"

#include <stdlib.h>
#include <string.h>

#include "common/library.h"
#include "common/support.h"

static const char *module_of(const struct symbols *symbols, const struct trace *trace, size_t frame)
{
    const struct finding_module *module =
        frame < trace->depth ? finding_module(symbols->finding, trace->frames[frame] - 1) : NULL;
    return module ? module->path : NULL;
}

static void drop_library_frames(struct trace *trace, const struct symbols *symbols)
{
    while (module_of(symbols, trace, 0) && library_is_markus(module_of(symbols, trace, 0)))
        memmove(trace->frames, trace->frames + 1, --trace->depth * sizeof *trace->frames);
}

static struct group group_of_one(struct held_block *block, const struct symbols *symbols)
{
    struct finding_holder *holder = &block->holder;
    struct group group = {.bytes = block->size, .blocks = 1, .example = block};
    drop_library_frames(&block->allocated, symbols);
    drop_library_frames(&block->freed, symbols);
    drop_library_frames(&holder->trace, symbols);
    if ((holder->kind == HOLDER_GLOBAL || holder->kind == HOLDER_MAPPING) &&
        (group.module = finding_module(symbols->finding, holder->at))) {
        holder->kind = HOLDER_GLOBAL;
        group.variable = symbols_name_at(symbols, holder->at, &(uint64_t){0});
    }
    return group;
}

static bool is_own_code(const struct symbols *symbols, const struct trace *trace)
{
    const char *module = module_of(symbols, trace, 0);
    return !module || place_is_own(module, NULL);
}

static bool passes_through_exit(const struct symbols *symbols, const struct trace *trace)
{
    for (size_t i = 0; i < trace->depth; i++) {
        const char *module = module_of(symbols, trace, i);
        const char *name = module && text_starts_with(path_name(module), "libc.so")
                               ? symbols_name_at(symbols, trace->frames[i] - 1, &(uint64_t){0})
                               : NULL;
        if (name && strcmp(name, "exit") == 0)
            return true;
    }
    return false;
}

static enum standing standing_of(const struct group *group, const struct symbols *symbols)
{
    const struct held_block *block = group->example;
    enum holder_kind kind = block->holder.kind;
    if (passes_through_exit(symbols, &block->freed))
        return FREED_AT_EXIT;
    bool own_holder = group->module
                          ? place_is_own(group->module->path, NULL)
                          : kind == HOLDER_HEAP && is_own_code(symbols, &block->holder.trace);
    if (!own_holder && !is_own_code(symbols, &block->allocated) &&
        !is_own_code(symbols, &block->freed))
        return LIBRARY_MATTER;
    if (kind == HOLDER_GLOBAL || kind == HOLDER_HEAP)
        return IN_A_VARIABLE;
    return kind == HOLDER_STACK ? ON_A_STACK : PERHAPS_LEFT;
}

static int compare_frames(const struct trace *a, const struct trace *b)
{
    return a->depth == b->depth ? memcmp(a->frames, b->frames, a->depth * sizeof *a->frames)
                                : COMPARE(a->depth, b->depth);
}

static int compare_stories(const struct group *a, const struct group *b)
{
    const struct held_block *x = a->example, *y = b->example;
    const int orders[] = {
        compare_frames(&x->allocated, &y->allocated),
        compare_frames(&x->freed, &y->freed),
        COMPARE(x->holder.kind, y->holder.kind),
        COMPARE(x->holder.trace.thread, y->holder.trace.thread),
        COMPARE((uintptr_t)a->module, (uintptr_t)b->module),
        COMPARE((uintptr_t)a->variable, (uintptr_t)b->variable),
        compare_frames(&x->holder.trace, &y->holder.trace),
    };
    for (size_t i = 0; i < COUNT_OF(orders); i++)
        if (orders[i])
            return orders[i];
    return 0;
}

static int compare_sizes(const struct group *a, const struct group *b)
{
    int order = COMPARE(b->bytes, a->bytes);
    return order ? order : COMPARE(a->example->address, b->example->address);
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

struct group *groups_make(struct record *record, const struct symbols *symbols, size_t *count)
{
    struct group *groups = needed(calloc(record->block_count + 1, sizeof *groups));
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
