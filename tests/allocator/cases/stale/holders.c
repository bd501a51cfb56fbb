/* The program goes on using a block that it has freed, and stores pointers in it. The holder may
 * lose its pages at any time, and with them those pointers. Until then they count. */
#include "victims.h"

static void expect_held_in_freed(char *holder, size_t size)
{
    word *place = (word *)(holder + size / 2);
    plant(place);
    free_victims();
    for (int round = 0; round < 2; round++) {
        bool reused = spray();
        check(!reused || !place[VICTIMS / 2],
              "a freed block was reused while a freed block pointed to it");
    }
    churn(256 * MIB); /* so that audits of every kind have seen it */
}

static char *freed(void *block)
{
    free(opaque(block));
    return opaque(block);
}

CASE(small)
{
    opaque(malloc(2000)); /* keeps the span from being retired */
    expect_held_in_freed(freed(malloc(2000)), 2000);
}

CASE_WITH(large, "retire=0")
{
    expect_held_in_freed(freed(filled(100000, 1)), 100000);
}

CASE(without_pages)
{
    expect_held_in_freed(freed(malloc(400000)), 400000);
}

CASE(dormant)
{
    static char *volatile table[1000];
    for (size_t i = 0; i < COUNT(table); i++)
        table[i] = freed(malloc(400000));
    spray();
    expect_held_in_freed(table[COUNT(table) - 100], 400000);
}
