/* Names the pools of format/own_pools.h that a program has, or that a process still uses.
 * A set of pools has one bit for each position in that table. */
#ifndef MARKUS_COMMAND_OWN_POOLS_H
#define MARKUS_COMMAND_OWN_POOLS_H

#include <stdint.h>
#include <sys/types.h>

#include "format/json.h"

/* What a memory map shows. */
struct pool_evidence {
    unsigned on, off;
};

/* `path` is NULL for an anonymous page. */
void pools_weigh_mapping(struct pool_evidence *evidence, uintptr_t start, const char *path);

unsigned pools_in_use(pid_t pid, struct pool_evidence evidence);

/* Those that the executable would use, if it were started from here as `path`. */
unsigned pools_expected(const char *path, const char *executable);

/* A new string, or NULL for none. */
char *pools_in_words(unsigned pools);
void pools_write_json(struct json *json, unsigned pools);

#endif
