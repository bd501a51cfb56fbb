/* What must be settled before the loader binds a new library's names. */
#include "base/report.h"
#include "base/sys.h"
#include "libc/alloc/family.h"
#include "libc/alloc/operators.h"
#include "libc/alloc/pool_switches.h"
#include "os/next.h"

#include <dlfcn.h>

static void point_at_ours(struct link_map *libc)
{
    for (const struct family_member *member = family; member->name; member++) {
        ElfW(Sym) *symbol = module_symbol(libc, member->name);
        if (symbol)
            symbol->st_value = (uintptr_t)member->ours - libc->l_addr;
    }
    /* For a pool's switch. A wrapper between us and glibc might be led back to us, though. */
    if (module_address_of(libc, "getenv") == hidden_getenv())
        module_symbol(libc, "getenv")->st_value = (uintptr_t)own_getenv - libc->l_addr;
}

/* A library that is opened with RTLD_DEEPBIND looks in its own dependencies first, and so would
 * find glibc's malloc. */
static void prepare_deep_binding(const char *file)
{
    static _Atomic bool redirected;
    if (load_acquire(&redirected) || !malloc_is_served())
        return;
    hidden_getenv(); /* it may need dlsym, whose lock comes before that of an edit */
    if (module_edit_symbols(family_glibc(), point_at_ours))
        store_release(&redirected, true);
    else
        report("%s is opened with RTLD_DEEPBIND, and glibc's symbol table cannot be changed: "
               "blocks must not pass between it and the rest of the program",
               file ? file : "a library");
}

static void prepare(const char *file, int mode)
{
    if (mode & RTLD_DEEPBIND)
        prepare_deep_binding(file);
    if (file && !(mode & RTLD_NOLOAD))
        operators_withdraw_unneeded();
}

__attribute__((used)) void *choose_dlopen(const char *file, int mode)
{
    prepare(file, mode);
    return NEXT(dlopen);
}

__attribute__((used)) void *choose_dlmopen(Lmid_t namespace, const char *file, int mode)
{
    if (namespace == LM_ID_BASE)
        prepare(file, mode);
    return NEXT(dlmopen);
}

/* Both search relative to their caller, who must therefore still be the one they return to. */
ARCH_FORWARD_AFTER(dlopen, choose_dlopen);
ARCH_FORWARD_AFTER(dlmopen, choose_dlmopen);
