/* Uses of dangling pointers, for revoke and report_faults. The argument is a size. Each prints the
 * block's address first. */
#include "table.h"

#include <markus.h>
#include <setjmp.h>

static char *volatile global;

static size_t size(void)
{
    return strtoul(case_argument, NULL, 10);
}

static char *announced(void)
{
    char *block = filled(size(), 1);
    dprintf(STDOUT_FILENO, "%p\n", block);
    return block;
}

static void use(char *volatile *holder)
{
    free(*holder);
    must(markus_audit() == 0);
    opaque((void *)(uintptr_t)(*holder)[20]);
}

CASE(global)
{
    global = announced();
    use(&global);
}

CASE(stack)
{
    char *volatile local = announced();
    use(&local);
}

CASE(heap)
{
    char *volatile *holder = malloc(64);
    *holder = announced();
    use(holder);
}

CASE(mapping)
{
    char *volatile *holder = map_anonymous(PAGE, MAP_PRIVATE);
    *holder = announced();
    use(holder);
}

CASE(tagged)
{
    const uintptr_t tag = (uintptr_t)0xfffc << 48;
    static volatile uintptr_t boxed;
    boxed = (uintptr_t)announced() | tag;
    free((void *)(boxed ^ tag));
    must(markus_audit() == 0 && (boxed & tag) == tag);
    opaque((void *)(uintptr_t)((char *)(boxed ^ tag))[20]);
}

CASE(much_later)
{
    free(global = announced());
    for (int round = 0; round < 4; round++) {
        must(markus_audit() == 0);
        for (int i = 0; i < 100; i++)
            opaque(malloc(size() - 1));
    }
    opaque((void *)(uintptr_t)global[20]);
}

CASE(read_only)
{
    char *volatile *holder = map_anonymous(PAGE, MAP_PRIVATE);
    *holder = announced();
    must(mprotect((void *)holder, PAGE, PROT_READ) == 0);
    use(holder);
}

CASE(free_again)
{
    free(global = announced());
    must(markus_audit() == 0);
    free(global);
}

/* A common way to follow a block that realloc has moved. One pointer is kept in a register. */
CASE(differences)
{
    char *start = announced();
    global = start + size();
    volatile uintptr_t before = ~(uintptr_t)opaque(start);
    char *moved = realloc(opaque(start), 100 * size());
    must(markus_audit() == 0);
    must(~(uintptr_t)opaque(start) != before);
    must((size_t)(global - start) == size());
    free(moved);
}

static sigjmp_buf escape;

static void on_fault(int number, siginfo_t *info, void *context)
{
    (void)context;
    sigset_t blocked;
    stack_t stack;
    must(sigprocmask(SIG_BLOCK, NULL, &blocked) == 0 && sigismember(&blocked, SIGUSR1));
    must(sigaltstack(NULL, &stack) == 0 && stack.ss_flags == SS_ONSTACK);
    must(number == SIGSEGV && info->si_addr == global + 20);
    siglongjmp(escape, 1);
}

CASE(own_handler)
{
    struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK}, old;
    sigaddset(&action.sa_mask, SIGUSR1);
    must(sigaltstack(&(stack_t){map_anonymous(MIB, MAP_PRIVATE), 0, MIB}, NULL) == 0);
    must(sigaction(SIGSEGV, &action, &old) == 0);
    must(old.sa_handler == SIG_DFL && !(old.sa_flags & SA_SIGINFO));
    global = announced();
    if (!sigsetjmp(escape, 1)) {
        use(&global);
        fail("no fault");
    }
    must(sigaction(SIGSEGV, NULL, &old) == 0 && old.sa_sigaction == on_fault);
}

static void leave_quietly(int number)
{
    _exit(number == SIGSEGV ? 0 : FAILED);
}

CASE(own_simple_handler)
{
    must(signal(SIGSEGV, leave_quietly) == SIG_DFL);
    must(signal(SIGSEGV, leave_quietly) == leave_quietly);
    case_global();
    fail("no fault");
}

CASE(wild_pointer)
{
    *global = 1;
}

CASE(sent_signal)
{
    raise(SIGSEGV);
}

CASE(run_off_the_end)
{
    for (global = announced();; global++)
        *global = 1;
}
