/* markus cc and markus c++: clang, with the plugin and the library added. */
#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "commands.h"
#include "common/child.h"
#include "common/library.h"
#include "common/support.h"
#include "common/wrappers.h"
#include "config.h"
#include "format/protections.h"
#include "link.h"
#include "response_file.h"

#define PLUGIN_FLAG "-fplugin-arg-markus-"

enum { MOST_RECURSION = 7 };

struct invocation {
    struct words passed; /* for clang */
    const char *protect, *recursion, *library;
    const char **awaited; /* one of those, whose value is the next word */
    const char *locals;   /* the flag that says where they go, or NULL */
    bool never_links;
    bool value_follows, only_inputs_follow;
    bool has_response_file;
    unsigned sanitizers; /* bits of rival_sanitizers */
};

/* Each has a malloc of its own. */
static const char *const rival_sanitizers[] = {"address", "hwaddress", "kernel-address", "leak",
                                               "memory",  "scudo",     "thread"};

static void print_help(void)
{
    puts("Usage: markus cc  [OPTION...] CLANG-ARGUMENT...\n"
         "       markus c++ [OPTION...] CLANG-ARGUMENT...\n"
         "Compile and link with clang 19, adding protections.\n\n"
         "Options:\n"
         "  --protect=LIST  the protections, separated by commas\n"
         "                  (default: $MARKUS_PROTECT, or else all of them)\n"
         "  --recursion=N   with pools, a context remembers its last N recursive calls\n"
         "                  (0 to 7; default: 2)\n"
         "  --class-stacks  with bounds, move local variables to a stack for their size\n"
         "  --no-stack      with bounds, leave local variables unguarded\n"
         "  --library=FILE  link with this libmarkus\n\n"
         "Protections:");
    for (size_t i = 0; i < PROTECTION_COUNT; i++)
        printf("  %-7s %s\n", protection_table[i].name, protection_table[i].summary);
    puts("\nAll other arguments go to clang, which -help describes. $MARKUS_CLANG names another\n"
         "clang 19. markus-cc and markus-c++ are the same commands in one word.");
}

#define IS_ONE_OF(word, ...) words_have((char *const[]){__VA_ARGS__, NULL}, word)

static const char *after(const char *word, const char *prefix)
{
    return text_starts_with(word, prefix) ? word + strlen(prefix) : NULL;
}

static const char *from_environment(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static unsigned chosen_protections(const char *list)
{
    list = list ? list : from_environment("MARKUS_PROTECT");
    list = list ? list : "all";
    struct protections_read read = protections_parse(list, strlen(list));
    char all[PROTECTIONS_TEXT_BYTES];
    protections_text(ALL_PROTECTIONS, all);
    if (read.unknown)
        fail("unknown protection '%.*s'; there are: %s", read.unknown_length, read.unknown, all);
    if (!read.protections)
        fail("the list of protections is empty; there are: %s", all);
    return read.protections;
}

static unsigned rivals_in(const char *list)
{
    unsigned rivals = 0;
    SCOPED char *copy = text_format("%s", list);
    for (char *rest = copy, *name; (name = strsep(&rest, ","));)
        for (unsigned i = 0; i < COUNT_OF(rival_sanitizers); i++)
            if (strcmp(name, rival_sanitizers[i]) == 0 || strcmp(name, "all") == 0)
                rivals |= 1u << i;
    return rivals;
}

static void inspect_clang_flag(struct invocation *invocation, const char *word)
{
    const char *list;
    if (IS_ONE_OF(word, "-static", "--static", "-static-pie"))
        fail("%s is not supported: protected programs need the shared libmarkus and glibc", word);
    if (IS_ONE_OF(word, "-m16", "-m32", "-mx32"))
        fail("%s is not supported: markus protects only 64-bit programs", word);
    if ((list = after(word, "-fsanitize=")))
        invocation->sanitizers |= rivals_in(list);
    if ((list = after(word, "-fno-sanitize=")))
        invocation->sanitizers &= ~rivals_in(list);
    /* -r links, but its output is linked again. */
    invocation->never_links |= IS_ONE_OF(word, "-c", "-S", "-E", "-M", "-MM", "-r");
    invocation->only_inputs_follow = strcmp(word, "--") == 0;
    invocation->value_follows = link_value_follows(word);
}

static bool takes_value(struct invocation *invocation, const char *word, const char *flag,
                        const char **value)
{
    const char *rest = after(word, flag);
    if (rest && *rest == '=')
        *value = rest + 1;
    else if (rest && !*rest)
        invocation->awaited = value;
    return rest && (*rest == '=' || !*rest);
}

/* Notes what a word means. Returns whether it is ours, and not for clang. */
static bool inspect(struct invocation *invocation, const char *word)
{
    if (invocation->value_follows || invocation->only_inputs_follow) {
        invocation->value_follows = false;
        return false;
    }
    /* For the tools that give a build's command lines to clang's own parser. */
    if (text_starts_with(word, PLUGIN_FLAG))
        word = text_format("--%s", word + strlen(PLUGIN_FLAG));
    if (invocation->awaited) {
        *invocation->awaited = word;
        invocation->awaited = NULL;
    } else if (takes_value(invocation, word, "--protect", &invocation->protect) ||
               takes_value(invocation, word, "--recursion", &invocation->recursion) ||
               takes_value(invocation, word, "--library", &invocation->library)) {
        return true;
    } else if (IS_ONE_OF(word, "--class-stacks", "--no-stack")) {
        invocation->locals = word;
    } else if (strcmp(word, "--help") == 0) {
        print_help();
        finish(0);
    } else {
        inspect_clang_flag(invocation, word);
        return false;
    }
    return true;
}

static void take_argument(struct invocation *invocation, const char *argument)
{
    struct words words = {0};
    invocation->has_response_file |= words_add_expanded(&words, argument);
    for (size_t i = 0; i < words.count; i++)
        if (!inspect(invocation, words.list[i]))
            words_add(&invocation->passed, words.list[i]);
    free(words.list);
}

/* What came in response files may not fit on a command line. */
static void add_last(struct words *command, struct words last, const struct invocation *invocation)
{
    if (invocation->has_response_file)
        words_pack(&last);
    words_add_all(command, last.list, last.count);
    words_add(command, NULL);
}

static _Noreturn void fail_to_run(const char *clang, int error)
{
    fail("cannot run the compiler %s: %s; install clang 19, or name it in MARKUS_CLANG", clang,
         strerror(error));
}

/* The plugin would crash any other version. */
static const char *find_clang(void)
{
    const char *clang = from_environment("MARKUS_CLANG");
    if (!clang)
        return LLVM_BINDIR "/clang";
    int status;
    SCOPED char *version =
        child_capture_all((const char *[]){clang, "-dumpversion", NULL}, &status);
    if (!version)
        fail_to_run(clang, errno);
    version[strcspn(version, "\n")] = '\0';
    if (!text_starts_with(version, "19."))
        fail("MARKUS_CLANG must name clang 19, but %s gives its version as '%s'", clang,
             text_make_printable(version));
    return clang;
}

/* Asks clang, which alone knows which arguments are inputs, and which inputs are only headers. A
 * library on the command line would make it link in any case. */
static bool will_link(const char *clang, const struct invocation *invocation)
{
    if (invocation->never_links)
        return false;
    struct words question = {0};
    WORDS_ADD(&question, clang, "-ccc-print-phases");
    add_last(&question, invocation->passed, invocation);

    int status;
    SCOPED char *phases = child_capture_all((const char *const *)question.list, &status);
    if (!phases)
        fail_to_run(clang, errno);
    free(question.list);
    return strstr(phases, ": linker, {");
}

static char *find_plugin(const char *name)
{
    if (!*LLVM_BINDIR)
        fail("this markus was built without its compiler; install clang-19 and llvm-19-dev, and "
             "configure it again");
    char *plugin = library_find_companion(name, text_format("markus/%s", name));
    if (access(plugin, R_OK) != 0)
        fail("cannot use the compiler plugin %s: %s; Debian has it in markus-cc", plugin,
             strerror(errno));
    return plugin;
}

/* A bare -mllvm would reach the assembler too. */
static void add_plugin_option(struct words *command, const char *option)
{
    WORDS_ADD(command, "-Xclang", "-mllvm", "-Xclang", option);
}

static void add_macros(struct words *command, unsigned protections)
{
    char names[PROTECTIONS_TEXT_BYTES];
    words_add(command, "-D__MARKUS__=1");
    words_add(command,
              text_format("-D__MARKUS_PROTECTIONS__=\"%s\"", protections_text(protections, names)));
    for (unsigned i = 0; i < PROTECTION_COUNT; i++) {
        if (!(protections >> i & 1))
            continue;
        char *flag = text_format("-D__MARKUS_%s__=1", protection_table[i].name);
        for (char *letter = flag; *letter; letter++)
            *letter = (char)toupper(*letter);
        words_add(command, flag);
    }
}

/* Without -fplugin, it would be loaded too late for its options to be known. */
static void add_plugin(struct words *command, const struct invocation *invocation)
{
    char names[PROTECTIONS_TEXT_BYTES];
    unsigned protections = chosen_protections(invocation->protect);
    protections_text(protections, names);
    SCOPED char *plugin = find_plugin("markus-plugin.so");
    words_add(command, "--start-no-unused-arguments");
    words_add(command, text_format("-fplugin=%s", plugin));
    words_add(command, text_format("-fpass-plugin=%s", plugin));
    if (WITH_CLANG_HEADERS)
        words_add(command, text_format("-fplugin=%s", find_plugin("markus-frontend.so")));
    add_plugin_option(command, text_format("-markus-protect=%s", names));
    if (invocation->recursion) {
        long calls = number_or_fail(invocation->recursion, MOST_RECURSION,
                                    "a number from 0 to 7, as --recursion needs");
        add_plugin_option(command, text_format("-markus-recursion=%ld", calls));
    }
    if (invocation->locals)
        add_plugin_option(command, text_format("-markus%s", invocation->locals + 1));
    add_macros(command, protections);
    /* ccache sets the second for the compiler that it runs. Through -Xclang, the header comes after
     * a precompiled one. */
    if (!invocation->protect && (from_environment("MARKUS_PROTECT") || getenv("CCACHE_DISABLE")))
        WORDS_ADD(command, "-Xclang", "-include", "-Xclang", link_companion("uncached.h"));
    words_add(command, "--end-no-unused-arguments");
}

static _Noreturn void compile(char **arguments, const char *driver_mode)
{
    struct invocation invocation = {0};
    for (; *arguments; arguments++)
        take_argument(&invocation, *arguments);
    if (invocation.awaited)
        fail("%s needs a value", arguments[-1]);
    if (invocation.sanitizers)
        fail("-fsanitize=%s is not supported: it has a malloc of its own",
             rival_sanitizers[__builtin_ctz(invocation.sanitizers)]);

    const char *clang = find_clang();
    struct words command = {0};
    WORDS_ADD(&command, clang, driver_mode);
    add_plugin(&command, &invocation);
    bool links = will_link(clang, &invocation);
    add_last(&command,
             links ? link_arguments(invocation.passed, invocation.library) : invocation.passed,
             &invocation);
    execvp(clang, command.list);
    fail_to_run(clang, errno);
}

int command_cc(char **arguments)
{
    compile(arguments, "--driver-mode=gcc");
}

int command_cxx(char **arguments)
{
    compile(arguments, "--driver-mode=g++");
}
