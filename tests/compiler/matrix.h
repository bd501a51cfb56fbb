/* What the programs of bug_matrix.py share: operands that the optimiser cannot see through, and a
 * runner that gives each case a process of its own. */
#include <fcntl.h>
#include <malloc.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>
#include <wchar.h>

#define NOINLINE __attribute__((noinline))

static inline char *opaque(const void *pointer)
{
    __asm__ volatile("" : "+r"(pointer) : : "memory");
    return (char *)pointer;
}

#define keep(value) (void)opaque((void *)(uintptr_t)(value))

typedef char vector __attribute__((vector_size(16), aligned(1)));
struct record {
    char bytes[24];
};
NOINLINE static void take_record(struct record record)
{
    keep(&record);
}

/* A library call touches n bytes, or m wide characters. */
static volatile size_t n = 16, m = 4;
static const char *volatile text = "aaaaaaaaaaaaaaa", *volatile absent = "yz";
static const wchar_t *volatile wide_text = L"aaa", *volatile wide_absent = L"yz";
static size_t (*volatile measure)(const char *) = strlen;
static char buffer[64];
static wchar_t wide_buffer[64];
static int zeros, sink, sockets[2];
static FILE *input, *output, *wide_output;

#define WITH_VA_LIST(name, call)            \
    NOINLINE static int name(void *to, ...) \
    {                                       \
        va_list rest;                       \
        va_start(rest, to);                 \
        int result = call;                  \
        va_end(rest);                       \
        return result;                      \
    }
WITH_VA_LIST(call_vsprintf, vsprintf(to, "%s", rest))
WITH_VA_LIST(call_vsnprintf, vsnprintf(to, n, "%s", rest))
WITH_VA_LIST(call_vfprintf, vfprintf(to, "%s", rest))

static inline int socket_with_data(void)
{
    keep(write(sockets[1], buffer, 16));
    return sockets[0];
}

/* Prints the status of the case's process, and the first line of its standard error. */
static void run_apart(void (*body)(int), int bug)
{
    int ends[2], status;
    pid_t child = pipe(ends) == 0 && fflush(stdout) == 0 ? fork() : -1;
    if (child < 0)
        exit(1);
    if (child == 0) {
        dup2(ends[1], STDERR_FILENO);
        dup2(sink, STDOUT_FILENO);
        socketpair(AF_UNIX, SOCK_STREAM, 0, sockets);
        body(bug);
        _exit(0);
    }
    close(ends[1]);
    char line[256] = "";
    FILE *errors = fdopen(ends[0], "r");
    keep(fgets(line, sizeof line, errors));
    while (getc(errors) != EOF)
        continue;
    fclose(errors);
    waitpid(child, &status, 0);
    printf("%d %.*s\n", status, (int)strcspn(line, "\n"), line);
}

static int run_cases(void (*const *cases)(int), size_t count)
{
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    zeros = open("/dev/zero", O_RDONLY);
    sink = open("/dev/null", O_WRONLY);
    input = fdopen(zeros, "r");
    output = fdopen(sink, "w");
    wide_output = fdopen(sink, "w");
    for (size_t i = 0; i < count; i++) {
        run_apart(cases[i], 0);
        run_apart(cases[i], 1);
    }
    return 0;
}
