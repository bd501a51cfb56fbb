/* Each case misuses a block of a ring, and must be stopped. The argument is the block's size. */
#include "scratch.h"

static void *free_it(void *block)
{
    free(opaque(block));
    return NULL;
}

CASE(double_free_at_once)
{
    char *block = ring_block(chosen_size());
    free_it(block);
    free_it(block);
}

CASE(double_free_in_another_thread)
{
    char *block = ring_block(chosen_size());
    free_it(block);
    join(start(free_it, block));
}

CASE(double_free_after_another_thread)
{
    char *block = ring_block(chosen_size());
    join(start(free_it, block));
    free_it(block);
}

CASE(double_free_in_retired_chunk)
{
    char *block = ring_block(chosen_size());
    free_it(block);
    use_scratch(chosen_size(), WARMING_BYTES);
    unsigned char resident;
    must(mincore((void *)((uintptr_t)block / PAGE * PAGE), PAGE, &resident) == 0);
    check(!(resident & 1), "the chunk has not been retired");
    check(holds(block, chosen_size(), 0), "a freed block does not read as zeros");
    free_it(block);
}

CASE(double_free_of_a_survivor)
{
    char *block = ring_block(chosen_size());
    malloc_trim(0);
    free_it(block);
    free_it(block);
}

CASE(realloc_of_freed)
{
    char *block = ring_block(chosen_size());
    free_it(block);
    opaque(realloc(block, 10));
}

/* Entries of earlier blocks lie all over the chunk's table. */
CASE(invalid_inside_a_block)
{
    free(ring_block(16));
    free_it(ring_block(chosen_size()) + 32);
}

CASE(invalid_off_by_one)
{
    free_it(ring_block(chosen_size()) + 1);
}
