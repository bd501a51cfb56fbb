#include "diagnose/identity.h"

#include "base/sys.h"
#include "os/sandbox.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>

/* The name and then the arguments, each with its terminator. */
static char words[2 * KIB];
static size_t word_count;
static bool cut_short;

__attribute__((constructor(101))) static void copy_arguments(int count, char **arguments)
{
    size_t used = strnlen(program_invocation_short_name, NAME_MAX);
    memcpy(words, program_invocation_short_name, used++);
    for (word_count = 1; word_count < (size_t)count && arguments[word_count]; word_count++) {
        size_t size = strnlen(arguments[word_count], sizeof words) + 1;
        if ((cut_short = size > sizeof words - used || word_count == FINDING_ARGUMENTS))
            break;
        memcpy(words + used, arguments[word_count], size);
        used += size;
    }
}

const char *identity_name(void)
{
    return word_count ? words : program_invocation_short_name;
}

void identity_name_this_thread(char name[static THREAD_NAME_BYTES])
{
    if (sandbox_allows(EXTRA_REPORTS))
        sys(prctl, PR_GET_NAME, name);
}

/* A thread that has ended keeps the name that was recorded with its stack. */
static void name_thread(struct trace *trace)
{
    char path[64], name[THREAD_NAME_BYTES + 1];
    snprintf(path, sizeof path, "/proc/self/task/%u/comm", trace->thread);
    if (trace->thread && !sandbox_is_brokered() && sys_read_file(path, name, sizeof name) > 0)
        snprintf(trace->thread_name, THREAD_NAME_BYTES, "%.*s", (int)strcspn(name, "\n"), name);
}

void identity_describe(struct finding *finding)
{
    const char *word = words;
    finding->name = identity_name();
    for (size_t i = 1; i < word_count; i++)
        finding->arguments[finding->argument_count++] = word += strlen(word) + 1;
    if (cut_short)
        finding->arguments[finding->argument_count++] = "...";

    identity_name_this_thread(finding->here.thread_name); /* which takes no descriptor */
    name_thread(&finding->here);
    name_thread(&finding->freed);
    name_thread(&finding->allocated);
    for (size_t i = 0; i < finding->holder_count; i++)
        name_thread(&finding->holders[i].trace);
}
