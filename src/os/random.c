#include "os/random.h"

#include "base/report.h"
#include "base/sys.h"
#include "os/layout.h"
#include "os/pages.h"

#include <sys/mman.h>

struct key *lasting_key, *generator_key;
THREAD_LOCAL uint64_t random_counter;

/* Threads may race here: any mixture of their words is as good. */
static void draw(struct key *key)
{
    for (size_t i = 0; i < COUNT(key->words); i++)
        store_relaxed(&key->words[i], sys_random() | 1);
}

void random_init(void)
{
    if (!region_grow(REGION_KEYS, 2 * page_bytes))
        report_fatal("cannot map the keys of the hardened heap");
    lasting_key = (struct key *)regions[REGION_KEYS].start;
    generator_key = (struct key *)(regions[REGION_KEYS].start + page_bytes);
    sys(madvise, generator_key, page_bytes, MADV_WIPEONFORK);
    draw(lasting_key);
}

void random_forget(void)
{
    if (generator_key)
        store_relaxed(&generator_key->words[2], 0);
}

void random_seed_slow(void)
{
    if (!load_relaxed(&generator_key->words[2]))
        draw(generator_key);

    /* Audits read the counter, so keep it where no block is. */
    enum { HEAP_ADDRESS_BITS_CLEARED = 44 };
    random_counter = sys_random() & ~((uint64_t)0xf << HEAP_ADDRESS_BITS_CLEARED);
}
