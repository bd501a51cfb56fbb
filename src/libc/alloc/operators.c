/* C++'s new and delete, under their mangled names, so that C programs need no C++ runtime.
 *
 * The standard derives most forms from others, and a program may replace any. If it has replaced
 * one, or has a malloc of its own, every form of ours steps aside for the definition that it hides,
 * which does that deriving and ends in malloc and free. Throwing is left to that definition too. */
#include "libc/alloc/operators.h"

#include "base/report.h"
#include "libc/alloc/block_calls.h"
#include "libc/alloc/malloc.h"
#include "os/modules.h"
#include "process/startup.h"

#include <dlfcn.h>
#include <errno.h>

/* The last argument, where there is one, is std::nothrow. */
#define NEW_FORMS(X)                                                              \
    X(_Znwm, (size_t size), (size), GRANULE_BYTES)                                \
    X(_Znam, (size_t size), (size), GRANULE_BYTES)                                \
    X(_ZnwmRKSt9nothrow_t, (size_t size, void *tag), (size, tag), GRANULE_BYTES)  \
    X(_ZnamRKSt9nothrow_t, (size_t size, void *tag), (size, tag), GRANULE_BYTES)  \
    X(_ZnwmSt11align_val_t, (size_t size, size_t align), (size, align), align)    \
    X(_ZnamSt11align_val_t, (size_t size, size_t align), (size, align), align)    \
    X(_ZnwmSt11align_val_tRKSt9nothrow_t, (size_t size, size_t align, void *tag), \
      (size, align, tag), align)                                                  \
    X(_ZnamSt11align_val_tRKSt9nothrow_t, (size_t size, size_t align, void *tag), \
      (size, align, tag), align)

#define DELETE_FORMS(X)                                                                       \
    X(_ZdlPv, (void *block), (block), 0)                                                      \
    X(_ZdaPv, (void *block), (block), 0)                                                      \
    X(_ZdlPvm, (void *block, size_t size), (block, size), size)                               \
    X(_ZdaPvm, (void *block, size_t size), (block, size), size)                               \
    X(_ZdlPvRKSt9nothrow_t, (void *block, void *tag), (block, tag), 0)                        \
    X(_ZdaPvRKSt9nothrow_t, (void *block, void *tag), (block, tag), 0)                        \
    X(_ZdlPvSt11align_val_t, (void *block, size_t align), (block, align), 0)                  \
    X(_ZdaPvSt11align_val_t, (void *block, size_t align), (block, align), 0)                  \
    X(_ZdlPvmSt11align_val_t, (void *block, size_t size, size_t align), (block, size, align), \
      size)                                                                                   \
    X(_ZdaPvmSt11align_val_t, (void *block, size_t size, size_t align), (block, size, align), \
      size)                                                                                   \
    X(_ZdlPvSt11align_val_tRKSt9nothrow_t, (void *block, size_t align, void *tag),            \
      (block, align, tag), 0)                                                                 \
    X(_ZdaPvSt11align_val_tRKSt9nothrow_t, (void *block, size_t align, void *tag),            \
      (block, align, tag), 0)

#define FORM_ID(name, ...) FORM##name,
enum form { NEW_FORMS(FORM_ID) DELETE_FORMS(FORM_ID) FORM_COUNT };

#define FORM_NAME(name, ...) #name,
static const char *const form_names[FORM_COUNT] = {NEW_FORMS(FORM_NAME) DELETE_FORMS(FORM_NAME)};

static _Atomic enum { UNDECIDED, DIRECT, STEPPING_ASIDE } manner;
static void *_Atomic hidden_forms[FORM_COUNT];

/* A library of the program's may replace a form too. The C++ runtime's definitions are not
 * replacements, and nor are those of another allocator. */
static bool is_replaced(enum form form)
{
    if (module_around(dlsym(RTLD_DEFAULT, form_names[form])) != module_own())
        return dlsym(RTLD_DEFAULT, form_names[form]) != dlsym(RTLD_NEXT, form_names[form]);
    void *definer = module_around(dlsym(RTLD_NEXT, form_names[form]));
    return definer && definer != module_around(dlsym(RTLD_NEXT, "_ZSt15get_new_handlerv")) &&
           definer != module_around(dlsym(RTLD_NEXT, "malloc"));
}

static COLD void decide(void)
{
    int saved_errno = errno;
    bool direct = startup_unless_excluded() && malloc_is_ours();
    for (int form = 0; direct && form < FORM_COUNT; form++)
        direct = !is_replaced(form);
    dlerror();
    store_relaxed(&manner, direct ? DIRECT : STEPPING_ASIDE);
    errno = saved_errno;
}

bool operator_has_name(const char *name)
{
    return !strncmp(name, "_Znw", 4) || !strncmp(name, "_Zna", 4) || !strncmp(name, "_Zdl", 4) ||
           !strncmp(name, "_Zda", 4);
}

/* Whether the module has operators that ours must hide, or was linked against ours. */
static bool needs_operators(const struct link_map *module, const void *unused)
{
    (void)unused;
    if (module == module_own())
        return false;
    struct symbols all = module_symbols(module);
    for (int form = 0; form < FORM_COUNT; form++)
        if (module_symbol(module, form_names[form]))
            return true;
    for (const ElfW(Sym) *symbol = all.first; symbol < all.end; symbol++)
        if (symbol->st_shndx == SHN_UNDEF && operator_has_name(all.names + symbol->st_name))
            return true;
    return false;
}

/* The loader passes over a symbol whose value is 0. */
static void withdraw(struct link_map *own)
{
    for (int form = 0; form < FORM_COUNT; form++)
        module_symbol(own, form_names[form])->st_value = 0;
}

void operators_withdraw_unneeded(void)
{
    static _Atomic bool settled;
    if (load_acquire(&settled))
        return;
    /* libmarkus.a leaves them out, so any in the executable are the program's. */
    bool shared = module_own() != modules_first();
    if (shared && !modules_find(modules_first(), needs_operators, NULL))
        module_edit_symbols(module_own(), withdraw);
    store_release(&settled, true);
}

/* The runtime is not in the global scope if a C program has loaded it with dlopen. */
static COLD void *find_hidden(enum form form)
{
    static const char *const runtimes[] = {"libstdc++.so.6", "libc++.so.1"};
    void *found = dlsym(RTLD_NEXT, form_names[form]);
    for (size_t i = 0; !found && i < COUNT(runtimes); i++) {
        void *runtime = dlopen(runtimes[i], RTLD_LAZY | RTLD_NOLOAD);
        found = runtime ? dlsym(runtime, form_names[form]) : NULL;
    }
    dlerror();
    store_relaxed(&hidden_forms[form], found);
    return found;
}

static void *hidden(enum form form)
{
    void *known = load_relaxed(&hidden_forms[form]);
    return known ? known : find_hidden(form);
}

static bool steps_aside(enum form form)
{
    if (load_relaxed(&manner) == UNDECIDED)
        decide();
    return load_relaxed(&manner) == STEPPING_ASIDE && hidden(form);
}

static COLD void *fail_without_runtime(enum form form, size_t size)
{
    if (!strstr(form_names[form], "nothrow"))
        report_fatal("operator new of %zu bytes failed, and there is no C++ runtime to throw",
                     size);
    return NULL;
}

#define DEFINE_NEW(name, parameters, arguments, alignment)                                       \
    static NOINLINE void *slow##name parameters                                                  \
    {                                                                                            \
        void *block = steps_aside(FORM##name) ? NULL : allocate_aligned_inline(alignment, size); \
        if (block)                                                                               \
            return block;                                                                        \
        __typeof__(&slow##name) next = hidden(FORM##name);                                       \
        return next ? next arguments : fail_without_runtime(FORM##name, size);                   \
    }                                                                                            \
    EXPORT void *name parameters                                                                 \
    {                                                                                            \
        bool plain = load_relaxed(&manner) == DIRECT && (alignment) <= GRANULE_BYTES;            \
        size_t block_size;                                                                       \
        void *block = likely(plain) ? small_try_allocate(size, ORIGIN, &block_size) : NULL;      \
        return likely(block) ? block : slow##name arguments;                                     \
    }

/* Only a size that is too large counts as wrong: many programs pass that of a base class. */
#define DEFINE_DELETE(name, parameters, arguments, least_size)                               \
    static NOINLINE void slow##name parameters                                               \
    {                                                                                        \
        if (steps_aside(FORM##name)) {                                                       \
            ((__typeof__(&slow##name))hidden(FORM##name)) arguments;                         \
            return;                                                                          \
        }                                                                                    \
        if (least_size)                                                                      \
            check_size(block, least_size, false);                                            \
        own_free(block);                                                                     \
    }                                                                                        \
    EXPORT void name parameters                                                              \
    {                                                                                        \
        if (unlikely(load_relaxed(&manner) != DIRECT || !small_try_free(block, least_size))) \
            slow##name arguments;                                                            \
    }

NEW_FORMS(DEFINE_NEW)
DELETE_FORMS(DEFINE_DELETE)
