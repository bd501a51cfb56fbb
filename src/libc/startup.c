#include "libc/startup.h"

#include "audit/audit.h"
#include "base/options.h"
#include "base/report.h"
#include "harden/harden.h"
#include "heap/cache.h"
#include "libc/alloc/firefox.h"
#include "libc/alloc/malloc.h"
#include "libc/archive.h"
#include "libc/exit.h"
#include "libc/wrap/fork.h"
#include "os/next.h"
#include "os/own_thread.h"
#include "os/process.h"
#include "world/remembered.h"
#include "world/threads.h"

#include <errno.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>

#pragma weak markus_default_options

enum role role;

static struct range loader;
static bool constructed;
static pthread_key_t exit_key;
static _Atomic unsigned program_threads;
static THREAD_LOCAL enum { STRANGER, COUNTED, LEAVING } standing;

static const char *program_name(void)
{
    const char *path = (const char *)getauxval(AT_EXECFN),
               *slash = path ? strrchr(path, '/') : NULL;
    if (!path)
        return "";
    return slash ? slash + 1 : path;
}

static bool is_excluded(void)
{
    const char *name = program_name();
    for (const char *list = option_text(OPT_exclude); *list; list += *list == ':') {
        list += strspn(list, " ");
        size_t length = strcspn(list, ":"), word = length;
        while (word && list[word - 1] == ' ')
            word--;
        if (word == strlen(name) && !strncmp(list, name, word))
            return true;
        list += length;
    }
    return false;
}

static void on_thread_exit(void *unused)
{
    (void)unused;
    cache_flush();
    thread_leaves();
}

void startup_slow(void)
{
    int saved_errno = errno;
    role = ROLE_BYPASSED;
    options_reset();
    if (archive_takes_precedence()) {
        role = ROLE_EXCLUDED;
        errno = saved_errno;
        return;
    }
    if (markus_default_options)
        options_apply(markus_default_options());
    options_apply(secure_getenv("MARKUS_OPTIONS"));
    if (option(exclude) && is_excluded()) {
        role = ROLE_EXCLUDED;
    } else {
        layout_init();
        process_init();
        harden_start_heap();
        remembered_init();
        pthread_key_create(&exit_key, on_thread_exit);
        thread_arrives(0);
    }
    errno = saved_errno;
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
    if (counted && atomic_fetch_sub(&program_threads, 1) == 1 && audit_forbid()) {
        audit_end_threads();
        audit_allow();
    }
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

__attribute__((constructor(101))) static void construct(void)
{
    int saved_errno = errno;
    next_look_up_all();
    if (startup_unless_excluded()) {
        own_threads_init();
        dl_iterate_phdr(find_loader, NULL);
        fork_install_handlers();
        const char *obstacle = malloc_reaches_us() ? NULL : firefox_adopt();
        if (obstacle) {
            report("%s is not protected: %s", program_name(), obstacle);
        } else {
            role = ROLE_SERVING;
            layout_show_beacon(true);
        }
        harden_construct();
        exit_prepare_reports();
    }
    constructed = true;
    errno = saved_errno;
}

/* Every program calls this, so the linker keeps -lmarkus even under --as-needed. */
EXPORT int __libc_start_main(int (*main)(int, char **, char **), int argc, char **argv,
                             void (*init)(void), void (*fini)(void), void (*loader_fini)(void),
                             void *stack_end)
{
    return NEXT(__libc_start_main)(main, argc, argv, init, fini, loader_fini, stack_end);
}
