/* Bugs in awkward places, and correct programs that are hard on the debugging heap. */
#include "filters.h"
#include "kernel_features.h"
#include "table.h"

#include <dlfcn.h>
#include <malloc.h>
#include <signal.h>
#include <sys/wait.h>
#include <ucontext.h>

static char *volatile stale;

#ifdef DEFAULT_OPTIONS
const char *markus_default_options(void)
{
    return DEFAULT_OPTIONS;
}
#endif

static size_t number(void)
{
    return strtoul(case_argument, NULL, 10);
}

static NOINLINE void make_stale(size_t size)
{
    stale = filled(size, 1); /* stale allocated */
    free(stale);             /* stale freed */
    opaque(NULL);
}

static NOINLINE void free_twice(void)
{
    make_stale(40);
    free(stale); /* freed twice */
    opaque(NULL);
}

static NOINLINE void use_stale(void)
{
    dprintf(STDOUT_FILENO, "read %d\n", stale[0]); /* stale used */
    opaque(NULL);
}

static void on_signal(int signal_number)
{
    (void)signal_number;
    free_twice();
    opaque(NULL);
}

CASE(double_free)
{
    free_twice();
    puts("went on");
}

CASE(double_free_in_handler)
{
    signal(SIGUSR1, on_signal);
    raise(SIGUSR1); /* signal raised */
    opaque(NULL);
}

CASE(double_free_on_small_stack)
{
    static ucontext_t small, back;
    char *stack = map_anonymous(2 * PAGE, MAP_PRIVATE);
    free(filled(40, 1));
    must(!mprotect(stack, PAGE, PROT_NONE) && !getcontext(&small));
    small.uc_stack = (stack_t){.ss_sp = stack + PAGE, .ss_size = PAGE};
    makecontext(&small, free_twice, 0);
    swapcontext(&back, &small);
}

CASE(double_free_on_smashed_stack)
{
    uintptr_t *frame = __builtin_frame_address(0);
    for (size_t i = 0; i < 8; i += 2) {
        ((volatile uintptr_t *)frame)[i] = (uintptr_t)1 << 40;
        ((volatile uintptr_t *)frame)[i + 1] = (uintptr_t)__builtin_return_address(0);
    }
    frame[1] = (uintptr_t)case_double_free_on_smashed_stack + 24;
    free_twice();
    abort();
}

CASE(double_free_in_sandbox)
{
    static const int calls[] = {SYS_clone, SYS_execveat, SYS_socketpair, SYS_socket, SYS_ppoll};
    for (size_t i = 0; i < COUNT(calls); i++)
        filter_call(calls[i], ANY_USE, SECCOMP_RET_KILL_PROCESS);
    free_twice();
}

CASE(double_free_without_descriptors)
{
    must(!setrlimit(RLIMIT_NOFILE, &(struct rlimit){3, 3}));
    free_twice();
}

CASE(double_free_with_full_stderr)
{
    int ends[2];
    must(!pipe2(ends, O_NONBLOCK) && dup2(ends[1], STDERR_FILENO) >= 0);
    while (write(STDERR_FILENO, last_words, sizeof last_words) > 0)
        continue;
    must(!fcntl(STDERR_FILENO, F_SETFL, 0));
    free_twice();
}

static void *free_twice_on_thread(void *unused)
{
    free_twice();
    return unused;
}

/* Exits as soon as the first line has been written. */
CASE(double_free_beside_exit)
{
    pthread_t thread;
    must(!pthread_create(&thread, NULL, free_twice_on_thread, NULL));
    while (lseek(STDERR_FILENO, 0, SEEK_CUR) == 0)
        usleep(100);
}

/* Writes as soon as the report has begun, whether it was busy or asleep until then. */
static void *act_on_first_line(void *sleepy)
{
    while (lseek(STDERR_FILENO, 0, SEEK_CUR) == 0)
        if (sleepy)
            usleep(100);
    dprintf(STDOUT_FILENO, "ran on\n");
    return NULL;
}

static pthread_t awaited_on_abort;

static void on_abort(int signal_number)
{
    join(awaited_on_abort);
    _exit(signal_number);
}

CASE(bug_beside_threads)
{
    start(act_on_first_line, NULL);
    start(act_on_first_line, "sleepy");
    nap(10);
    if (strcmp(case_argument, "use") != 0)
        free_twice();
    make_stale(4 * MIB);
    use_stale();
}

CASE(double_free_with_last_words)
{
    awaited_on_abort = start(act_on_first_line, NULL);
    signal(SIGABRT, on_abort);
    free_twice();
}

/* As a server does, to make room for its title. */
CASE(double_free_under_a_title)
{
    for (char **entry = environ; *entry; entry++) {
        char *old = *entry;
        *entry = strdup(old);
        memset(old, 0, strlen(old));
    }
    memset(program_invocation_name, 'x',
           (size_t)(strchr(case_argument, '\0') - program_invocation_name));
    free_twice();
}

static void *make_stale_as(void *name)
{
    pthread_setname_np(pthread_self(), name);
    make_stale(40);
    return NULL;
}

static atomic_int holding;

static void *hold_stale_as(void *name)
{
    char *volatile copy = stale;
    pthread_setname_np(pthread_self(), name);
    for (holding++; copy;)
        if (!strcmp(name, "sleeper"))
            pause();
    return NULL;
}

static void *use_stale_as(void *name)
{
    pthread_setname_np(pthread_self(), name);
    use_stale();
    return NULL;
}

CASE(use_among_named_threads)
{
    join(start(make_stale_as, "maker"));
    start(hold_stale_as, "spinner");
    start(hold_stale_as, "sleeper");
    await(holding == 2, nap(1));
    join(start(use_stale_as, "bus \"worker\""));
}

static NOINLINE void hold_stale_in_heap(size_t copies)
{
    char **holder = opaque(calloc(copies, sizeof *holder)); /* holder allocated */
    for (size_t i = 0; i < copies; i++)
        holder[i] = stale;
    opaque(holder);
}

CASE(use_held_many_times)
{
    make_stale(40);
    for (volatile size_t copies = 3; copies > 1; copies--) {
        hold_stale_in_heap(copies); /* holders made in a loop */
        if (copies == 3)
            hold_stale_in_heap(1); /* holder made elsewhere */
    }
    use_stale();
}

/* Has each plugin of a list, separated by colons, free a block. The last also frees the first's. */
CASE(double_free_after_plugins)
{
    char *first = NULL;
    for (char *list = strdup(case_argument), *path; (path = strsep(&list, ":"));) {
        void *plugin = dlopen(path, RTLD_NOW);
        must(plugin);
        char *(*work)(char *) = (char *(*)(char *))dlsym(plugin, "work");
        char *block = work(list ? NULL : first); /* plugin called */
        first = first ? first : block;
        must(!dlclose(plugin));
    }
}

static void on_child(int signal_number)
{
    fail("signal %d", signal_number);
}

CASE(double_free_unnoticed)
{
    signal(SIGCHLD, on_child);
    int lowest = dup(0);
    close(lowest);
    for (int i = 0; i < 1000; i++) {
        errno = EDOM;
        free_twice();
        must(errno == EDOM);
    }
    free(&lowest + (long)opaque(NULL));
    must(waitpid(-1, NULL, __WALL | WNOHANG) < 0 && errno == ECHILD && dup(0) == lowest);
}

/* Every block is freed twice, so any sample shows. A short process takes none. */
CASE(double_free_of_many)
{
    static void *blocks[100000];
    size_t count = COUNT(blocks) / (number() > 1000 ? 50 : 1);
    for (int i = 0; i < 4200; i++)
        free(opaque(malloc(40000)));
    for (size_t i = 0; i < count; i++) {
        if (i % (count / 20) == 0) /* samples are at least a millisecond apart */
            nap(2);
        blocks[i] = malloc(number()); /* many allocated */
    }
    for (size_t i = 0; i < count; i++) {
        free(blocks[i]);         /* many freed */
        free(opaque(blocks[i])); /* many freed again */
    }
}

CASE(sees_no_handler)
{
    for (int signal_number = 1; signal_number < 32; signal_number++) {
        struct sigaction action;
        must(!sigaction(signal_number, NULL, &action));
        must(action.sa_handler == SIG_IGN || (action.sa_handler == SIG_DFL && !action.sa_flags));
    }
    must(signal(SIGSEGV, on_child) == SIG_DFL && signal(SIGSEGV, SIG_DFL) == on_child);
}

CASE(use)
{
    make_stale(number());
    use_stale();
}

CASE(use_after_much_churn)
{
    make_stale(40);
    for (int i = 0; i < 30000; i++)
        free(filled(40, 2));
    use_stale();
}

/* The first blocks of a process have pages to themselves. */
CASE(use_of_shared_block)
{
    for (int i = 0; i < 10000; i++)
        free(filled(40, 2));
    make_stale(40);
    free(filled(40, 2));
    use_stale();
}

CASE(use_after_realloc)
{
    stale = filled(40, 1);
    opaque(realloc(stale, 39));
    use_stale();
}

CASE(use_with_own_handler)
{
    signal(SIGSEGV, on_child);
    make_stale(40);
    use_stale();
}

static void *use_with_signals_blocked(void *unused)
{
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    use_stale();
    return unused;
}

CASE(use_on_thread)
{
    pthread_t thread;
    make_stale(40);
    must(!pthread_create(&thread, NULL, use_with_signals_blocked, NULL));
    pthread_join(thread, NULL);
}

CASE(use_in_child)
{
    make_stale(40);
    if (!fork())
        use_stale();
    wait(NULL);
}

CASE(use_on_old_kernel)
{
    filter_call(SYS_madvise, GUARD_INSTALL, SECCOMP_RET_ERRNO | EINVAL);
    make_stale(number());
    use_stale();
}

CASE(use_in_system_call)
{
    make_stale(40);
    must(write(STDOUT_FILENO, stale, 10) < 0); /* stale written out */
}

/* Half of the blocks are freed, each between two that are not. */
CASE(use_among_many)
{
    size_t count = number(), **blocks = calloc(count, sizeof *blocks);
    for (size_t i = 0; i < count; i++)
        *(blocks[i] = malloc(24)) = i;
    for (size_t i = 0; i < count; i += 2)
        free(blocks[i]);
    for (size_t i = 1; i < count; i += 2)
        must(*blocks[i] == i);
    stale = (char *)blocks[count / 4 * 2];
    use_stale();
}

static void *fill_and_check(void *seed)
{
    enum { KEPT = 500 };
    struct {
        void *start;
        size_t size;
    } kept[KEPT] = {0};
    unsigned state = (unsigned)(uintptr_t)seed;
    for (int step = 0; step < 10000; step++) {
        int at = rand_r(&state) % KEPT;
        must(holds(kept[at].start, kept[at].size, at % 255));
        size_t size = (size_t)rand_r(&state) % ((size_t)2 << rand_r(&state) % 14);
        size_t alignment = (size_t)8 << rand_r(&state) % 12;
        if (step % 3) {
            free(kept[at].start);
            kept[at].start = step % 3 == 1 ? calloc(size, 1) : memalign(alignment, size);
            must(step % 3 == 1 ? holds(kept[at].start, size, 0)
                               : (uintptr_t)kept[at].start % alignment == 0);
        } else {
            kept[at].start = realloc(kept[at].start, ++size);
            must(holds(kept[at].start, size < kept[at].size ? size : kept[at].size, at % 255));
        }
        memset(kept[at].start, at % 255, kept[at].size = size);
    }
    return NULL;
}

CASE(correct_threads_and_children)
{
    pthread_t thread;
    int status;
    for (int i = 0; i < 10000; i++) /* so that the next block is in shared memory */
        free(filled(40, 2));
    char *own = filled(40, 5);
    must(!pthread_create(&thread, NULL, fill_and_check, (void *)1));
    for (int i = 0; i < 3; i++) {
        pid_t child = i ? fork() : _Fork();
        if (!child) {
            must(holds(own, 40, 5));
            memset(own, 6, 40);
            if (i == 2)
                fill_and_check(NULL);
            _exit(0);
        }
        must(waitpid(child, &status, 0) == child && !status && holds(own, 40, 5));
    }
    fill_and_check(NULL);
    pthread_join(thread, NULL);
}

CASE(dangling_then_signal)
{
    make_stale(40);
    raise((int)number()); /* raised at the end */
    opaque(NULL);
}

/* The signal is all but sure to arrive inside malloc or free. */
CASE(dangling_then_alarm)
{
    make_stale(40);
    ualarm(20000, 0);
    for (;;)
        free(opaque(malloc(4000)));
}
