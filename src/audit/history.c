#include "audit/history.h"

#include "base/options.h"
#include "heap/usage.h"

static range_set last_epoch, this_epoch, pointer_free;
static _Atomic bool whole;

void history_record(const range_set *changed)
{
    ranges_unite(&this_epoch, changed);
    ranges_subtract(&pointer_free, changed);
    if (pointer_free.failed)
        vector_clear(&pointer_free);
}

uint32_t history_young_pages(range_set *pages)
{
    invariant(history_is_whole());
    ranges_unite(pages, &last_epoch);
    ranges_unite(pages, &this_epoch);
    return load_relaxed(&heap_epoch) - 1;
}

static void advance(uint32_t epochs)
{
    /* Wrapping round would make old blocks look young. */
    uint32_t epoch = load_relaxed(&heap_epoch);
    bool exhausted = epoch > UINT32_MAX / 2;
    store_release(&heap_epoch, exhausted ? epoch : epoch + epochs);
    store_relaxed(&whole, !exhausted);
    vector_clear(&this_epoch);
}

void history_next_epoch(void)
{
    ranges_copy(&last_epoch, &this_epoch);
    advance(1);
}

void history_restart(void)
{
    vector_clear(&last_epoch);
    advance(2);
}

bool history_is_whole(void)
{
    return load_relaxed(&whole);
}

void history_forget(void)
{
    store_relaxed(&whole, false);
    vector_clear(&pointer_free);
}

void history_add_pointer_free(const range_set *pages)
{
    /* With on_free=keep, which slots of a page are read changes from audit to audit. */
    if (option(skip_clean) && option(on_free) == ON_FREE_ZERO)
        ranges_unite(&pointer_free, pages);
}

size_t history_pointer_free_bytes(void)
{
    return ranges_bytes(&pointer_free);
}

size_t history_skip_pointer_free(range_set *pages)
{
    size_t before = ranges_bytes(pages);
    if (option(skip_clean))
        ranges_subtract(pages, &pointer_free);
    return before - ranges_bytes(pages);
}
