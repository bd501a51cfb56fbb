/* The guarantee: a freed block is not handed out again while a pointer to it exists. Each case
 * keeps the only pointers in one kind of variable or block, or in one form. */
#include "states.h"
#include "victims.h"

static word globals[VICTIMS];
static __thread word thread_locals[VICTIMS];

CASE(global)
{
    expect_held_in(globals);
}

CASE(stack)
{
    word locals[VICTIMS];
    expect_held_in(locals);
}

CASE(thread_local_main)
{
    expect_held_in(thread_locals);
}

CASE(small_block)
{
    expect_held_in(malloc(sizeof globals));
}

CASE(large_block)
{
    expect_held_in((word *)malloc(64 * MIB) + 5 * MIB);
}

CASE(end_of_aligned_block)
{
    expect_held_in((word *)((char *)aligned_alloc(MIB, 2 * MIB) + 2 * MIB) - VICTIMS);
}

CASE(block_grown_by_realloc)
{
    word *holder = malloc(sizeof globals);
    plant(holder);
    free_victims();
    for (size_t size = 2 * sizeof globals; size <= 8 * MIB; size *= 2)
        holder = realloc((void *)holder, size);
    expect_no_reuse();
}

CASE(thread_specific_data)
{
    plant(globals);
    for (size_t i = 0; i < VICTIMS; i++) {
        pthread_key_t key;
        must(pthread_key_create(&key, NULL) == 0);
        must(pthread_setspecific(key, (void *)globals[i]) == 0);
        globals[i] = 0;
    }
    free_and_expect_no_reuse();
}

CASE(interior)
{
    plant(globals);
    for (size_t i = 0; i < VICTIMS; i++)
        globals[i] += victim_size(i) - 3;
    free_and_expect_no_reuse();
}

CASE(one_past_end)
{
    plant(globals);
    for (size_t i = 0; i < VICTIMS; i++)
        globals[i] += victim_size(i);
    free_and_expect_no_reuse();
}

/* NaN-boxed values and lock-free lists keep a tag in the bits above the address. */
CASE(tagged_high_bits)
{
    plant(globals);
    for (size_t i = 0; i < VICTIMS; i++)
        globals[i] |= 0xfffe000000000000u;
    free_and_expect_no_reuse();
}

/* The holder is live, but nothing visible points to it. */
CASE(behind_hidden_pointer)
{
    static word hidden;
    hidden = (uintptr_t)malloc(sizeof globals) ^ DISGUISE;
    plant((word *)(hidden ^ DISGUISE));
    free_and_expect_no_reuse();
}

/* The holder is freed too. Either its contents are wiped, or they still count. */
CASE(inside_freed_block)
{
    globals[0] = (uintptr_t)malloc(sizeof globals);
    plant((word *)globals[0]);
    free((void *)globals[0]);
    free_victims();
    for (size_t i = 0; i < VICTIMS; i++) {
        if ((((word *)globals[0])[i] ^ DISGUISE) != disguised[i])
            disguised[i] = 0;
    }
    bool reused = spray();
    check(!reused || (((word *)globals[0])[VICTIMS / 2] ^ DISGUISE) != disguised[VICTIMS / 2],
          "a freed block was reused while a held block pointed to it");
}

CASE(left_by_realloc)
{
    plant(globals);
    for (size_t i = 0; i < VICTIMS; i++) {
        if ((uintptr_t)realloc((void *)globals[i], victim_size(i) * 40) == globals[i])
            disguised[i] = 0;
    }
    expect_no_reuse();
}

/* The victims are the last bytes of blocks that have shrunk. */
CASE(tail_cut_by_realloc)
{
    static word heads[VICTIMS];
    for (size_t i = 0; i < VICTIMS; i++) {
        heads[i] = (uintptr_t)malloc(victim_size(i) * 8);
        globals[i] = heads[i] + victim_size(i) * 7;
        disguised[i] = globals[i] ^ DISGUISE;
    }
    for (size_t i = 0; i < VICTIMS; i++)
        heads[i] = (uintptr_t)realloc((void *)heads[i], victim_size(i) * 2);
    expect_no_reuse();
}

/* Audits have seen the page without a pointer before the pointers arrive. */
CASE(page_that_was_pointer_free)
{
    word *holder = filled(8 * MIB, 0);
    churn(200 * MIB);
    expect_held_in(holder + 4 * MIB / sizeof(word));
}

/* Audits have seen the pointers while their blocks were live, and nothing writes them again. */
CASE(planted_long_before_free)
{
    word *holder = filled(8 * MIB, 0);
    plant(holder + 4 * MIB / sizeof(word));
    churn(200 * MIB);
    free_and_expect_no_reuse();
}

CASE(forked_child)
{
    plant(globals);
    free_victims();
    reap(fork_to(expect_no_reuse), "the child");
}

/* The addresses of a large freed block stay out of mmap's reach. */
CASE(not_reused_by_mmap)
{
    globals[0] = (uintptr_t)malloc(8 * MIB);
    free((void *)globals[0]);
    churn_through_audit_under_test();
    for (int i = 0; i < 2000; i++) {
        check((uintptr_t)map_anonymous(MIB, MAP_PRIVATE) - globals[0] >= 8 * MIB,
              "a freed block was reused by mmap");
    }
}
