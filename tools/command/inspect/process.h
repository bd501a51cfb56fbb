/* What /proc says about running processes. */
#ifndef MARKUS_COMMAND_PROCESS_H
#define MARKUS_COMMAND_PROCESS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "common/own_pools.h"

enum protection {
    PROTECTED,
    PARTLY_PROTECTED, /* a second heap is in reach */
    AUDITS_FAILING,
    NOT_SERVING,
    NOT_LOADED,
    CANNOT_INSPECT,
    NO_MEMORY_MAP /* it has ended, or is part of the kernel */
};

struct process {
    pid_t pid, parent;
    char name[64];
};

/* False if there is no such process. */
bool process_read(pid_t pid, struct process *process);

/* Every process that this user can see. */
struct process *process_list(size_t *count);

bool process_is_named(const struct process *process, const char *name);
bool process_descends_from(struct process process, pid_t ancestor);

/* The process with this id, or else all that have this name, but for this one. Fails if there is
 * none. */
struct process *process_choose(const char *argument, size_t *count);

struct span {
    uintptr_t start, end;
};

/* What a process's memory map shows. */
struct inspection {
    pid_t pid, thread; /* a thread that has not left */
    enum protection protection;
    int error;      /* the cause of CANNOT_INSPECT */
    uint64_t flags; /* one bit for each enum bulletin_flag */
    struct span library_data;
    struct pool_evidence pools;
};

struct inspection process_inspect(pid_t pid);

/* The writable data of each of the process's modules. */
struct spans {
    struct span *each;
    size_t count;
} process_data_spans(const struct inspection *inspection);

/* Whether the kernel told the process's loader to distrust its environment. */
bool process_gained_privileges(pid_t pid);

#endif
