#include "process/arrival.h"

#include "audit/audit.h"
#include "heap/cache.h"
#include "os/own_thread.h"
#include "os/process.h"
#include "os/ranges.h"
#include "process/exclusion.h"
#include "world/threads.h"

#include <link.h>

static struct range loader;
static bool constructed;
static pthread_key_t exit_key;
static _Atomic unsigned program_threads;
static THREAD_LOCAL enum { STRANGER, COUNTED, LEAVING } standing;

static void on_thread_exit(void *unused)
{
    (void)unused;
    cache_flush();
    thread_leaves();
}

void arrivals_init(void)
{
    pthread_key_create(&exit_key, on_thread_exit);
    thread_arrives(0);
}

void thread_arrives(size_t stack_bytes)
{
    if (likely(standing != STRANGER) || own_thread_is_caller() || lock_any_held())
        return;
    audit_notice_fork(false);
    if (process_is_borrowed())
        return;
    standing = COUNTED;
    atomic_fetch_add(&program_threads, 1);
    threads_add_caller(stack_bytes);
    pthread_setspecific(exit_key, &exit_key);
}

void thread_leaves(void)
{
    bool counted = standing == COUNTED;
    standing = LEAVING;
    bool last = counted && atomic_fetch_sub(&program_threads, 1) == 1;
    EXCLUDE(last ? EXCLUDE_THREADS : EXCLUDE_NOTHING);
}

void threads_recount_after_fork(void)
{
    atomic_store(&program_threads, standing == COUNTED);
}

bool may_start_threads(const void *caller)
{
    /* The loader frees memory under the locks that pthread_create takes. */
    bool in_loader = (uintptr_t)caller >= loader.start && (uintptr_t)caller < loader.end;
    return constructed && standing == COUNTED && !in_loader;
}

static int find_loader(struct dl_phdr_info *module, size_t size, void *unused)
{
    (void)size, (void)unused;
    if (module->dlpi_addr != _r_debug.r_ldbase || !module->dlpi_addr)
        return 0;
    loader.start = module->dlpi_addr;
    for (size_t i = 0; i < module->dlpi_phnum; i++)
        loader.end = max_size(loader.end, module->dlpi_addr + module->dlpi_phdr[i].p_vaddr +
                                              module->dlpi_phdr[i].p_memsz);
    return 1;
}

void allow_own_threads(void)
{
    own_threads_init();
    dl_iterate_phdr(find_loader, NULL);
    constructed = true;
}
