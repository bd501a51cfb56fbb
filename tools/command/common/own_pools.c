#include "own_pools.h"

#include <stdlib.h>

#include "configuration.h"
#include "elf_file.h"
#include "format/own_pools.h"
#include "support.h"

void pools_weigh_mapping(struct pool_evidence *evidence, uintptr_t start, const char *path)
{
    for (unsigned i = 0; i < OWN_POOL_COUNT; i++) {
        const struct own_pool *pool = &own_pools[i];
        if (path) {
            if (!pool->variable && text_starts_with(path_name(path), pool->library))
                evidence->on |= 1u << i;
        } else if ((uint32_t)start == OWN_POOL_LOW_BITS(i, false)) {
            evidence->on |= 1u << i;
        } else if ((uint32_t)start == OWN_POOL_LOW_BITS(i, true)) {
            evidence->off |= 1u << i;
        }
    }
}

static bool has_symbols_of(const struct elf_file *elf, const struct own_pool *pool)
{
    for (size_t i = 0; i < COUNT_OF(pool->symbols); i++)
        if (pool->symbols[i] && elf_mentions(elf, pool->symbols[i]))
            return true;
    return false;
}

/* A pool need not have read its switch to be on: python -I ignores the environment. */
unsigned pools_in_use(pid_t pid, struct pool_evidence evidence)
{
    SCOPED char *path = text_format("/proc/%d/exe", pid);
    SCOPED_ELF struct elf_file elf = elf_open(path);
    for (unsigned i = 0; i < OWN_POOL_COUNT; i++)
        if (has_symbols_of(&elf, &own_pools[i]))
            evidence.on |= 1u << i;
    return evidence.on & ~evidence.off;
}

static bool will_be_off(const struct elf_file *elf, const struct own_pool *pool, uint64_t manner)
{
    if (!pool->variable)
        return false;
    const char *value = getenv(pool->variable);
    if (value)
        return pool->means_off(value);
    return own_pool_is_unwanted(pool, manner) &&
           !(pool->refused_with && elf_mentions(elf, pool->refused_with));
}

unsigned pools_expected(const char *path, const char *executable)
{
    uint64_t manner = configuration_value(OPT_own_pools, path, executable);
    SCOPED_ELF struct elf_file elf = elf_open(executable);
    unsigned pools = 0;
    for (unsigned i = 0; i < OWN_POOL_COUNT; i++) {
        const struct own_pool *pool = &own_pools[i];
        if (!will_be_off(&elf, pool, manner) &&
            (has_symbols_of(&elf, pool) ||
             (pool->library && elf_names(&elf, DT_NEEDED, pool->library))))
            pools |= 1u << i;
    }
    return pools;
}

char *pools_in_words(unsigned pools)
{
    char *words = NULL;
    for (unsigned i = 0; i < OWN_POOL_COUNT; i++) {
        const struct own_pool *pool = &own_pools[i];
        if (!(pools & 1u << i))
            continue;
        SCOPED char *remedy = pool->variable ? text_format("--no-own-pools or %s=%s turns it off",
                                                           pool->variable, pool->off)
                                             : text_format("it has no switch");
        text_append(&words, "%sobjects in %s are reused at once (%s)", words ? "; " : "",
                    pool->name, remedy);
    }
    return words;
}

void pools_write_json(struct json *json, unsigned pools)
{
    json_open(json, "own_pools", '[');
    for (unsigned i = 0; i < OWN_POOL_COUNT; i++)
        if (pools & 1u << i)
            json_text(json, NULL, own_pools[i].name);
    json_close(json, ']');
}
