/* Heap and stack pointers go through qsort callbacks, varargs, libc and the kernel, and come back.
 * Uninstrumented code must be able to use, grow and return them. */
#include "case.h"

#include <stdarg.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

static int compare(const void *a, const void *b)
{
    char *copy = strdup(*(char *const *)a);
    int order = strcmp(copy, *(char *const *)b);
    free(copy);
    return order;
}

NOINLINE static size_t total_length(int count, va_list *arguments)
{
    size_t total = 0;
    while (count--)
        total += strlen(va_arg(*arguments, char *));
    return total;
}

NOINLINE static size_t measure(int count, ...)
{
    va_list first, second;
    va_start(first, count);
    va_copy(second, first);
    size_t total = total_length(count, &first);
    CHECK(total_length(count, &second) == total);
    va_end(first);
    va_end(second);
    return total;
}

/* A peer's address that gets no room may lie anywhere, even just past a block. */
static void address_without_room(void)
{
    int ends[2];
    char byte, *block = malloc(16);
    socklen_t length = 0;
    CHECK(!socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) && write(ends[0], "a", 1) == 1);
    CHECK(recvfrom(ends[1], &byte, 1, 0, (struct sockaddr *)(block + 16), &length) == 1);
    free(block);
}

int main(void)
{
    address_without_room();
    enum { COUNT = 1000 };
    char **names = malloc(COUNT * sizeof *names), local[16];
    for (int i = 0; i < COUNT; i++)
        CHECK(asprintf(&names[i], "%04d", i * 7 % COUNT) == 4);
    qsort(names, COUNT, sizeof *names, compare);
    for (int i = 0; i < COUNT; i++)
        CHECK(atoi(names[i]) == i);

    snprintf(local, sizeof local, "%s", "on the stack");
    CHECK(measure(8, local, names[0], local, names[1], local, names[2], local, names[3]) == 64);

    /* NOLINTNEXTLINE(bugprone-not-null-terminated-result) */
    char *unterminated = memcpy(opaque(malloc(16)), "0123456789abcdef", 16), text[17];
    CHECK(snprintf(text, sizeof text, "%.16s", unterminated) == 16);
    CHECK(strnlen(unterminated, 16) == 16 && memchr(unterminated, 'f', 16) == unterminated + 15);

    int ends[2];
    struct iovec *parts = calloc(2, sizeof *parts);
    parts[0] = (struct iovec){local, 12};
    parts[1] = (struct iovec){unterminated, 16};
    CHECK(pipe(ends) == 0 && writev(ends[1], parts, 2) == 28 && close(ends[1]) == 0);
    CHECK(read(ends[0], text, 3) == 3 && !memcmp(text, "on ", 3));
    size_t capacity = 4;
    char *line = malloc(capacity);
    CHECK(getline(&line, &capacity, fdopen(ends[0], "r")) == 25 && line[24] == 'f');
    free(line);
}
