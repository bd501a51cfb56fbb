/* The markus command: picks the subcommand. */
#include <stdio.h>
#include <string.h>

#include "commands.h"
#include "common/support.h"
#include "format/spelling.h"

static const struct {
    const char *name;
    int (*run)(char **arguments);
    const char *summary;
} commands[] = {
    {"run", command_run, "run a program with protection"},
    {"enable", command_enable, "protect a launcher, a service or your session at every start"},
    {"disable", command_disable, "undo that"},
    {"status", command_status, "list what is enabled"},
    {"check", command_check, "say whether a process and its descendants are protected"},
    {"stats", command_stats, "show the memory, audits and options of a running process"},
    {"bench", command_bench, "measure what protection costs for a command"},
    {"doctor", command_doctor, "show what this machine supports, and try a use-after-free"},
    {"debug", command_debug, "find a use after free in a program, and show where it is"},
    {"report", command_report, "name the bugs or dangling pointers that a process recorded"},
    {"options", command_options, "list the library's options"},
    {"cc", command_cc, "compile C with further protections"},
    {"c++", command_cxx, "compile C++ with further protections"},
    {"core", command_core, "mend the core dump of such a program for a debugger"},
};

static void print_help(void)
{
    puts("Usage: markus COMMAND [ARGUMENT...]\n"
         "Protect programs from use-after-free.\n\n"
         "Commands:");
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        printf("  %-9s %s\n", commands[i].name, commands[i].summary);
    puts("\nOptions:\n"
         "  --help     show this text; after a command, describe that command\n"
         "  --version  show the version");
}

int main(int argc, char **argv)
{
    if (argc > 0 && strcmp(path_name(argv[0]), "markus-cc") == 0)
        return command_cc(argv + 1);
    if (argc > 0 && strcmp(path_name(argv[0]), "markus-c++") == 0)
        return command_cxx(argv + 1);
    /* CMake takes only the first word of CC="markus cc" for its assembler. */
    if (argc > 3 && argv[1][0] == '-' && strcmp(argv[argc - 2], "-c") == 0 &&
        strcmp(argv[argc - 4], "-o") == 0)
        return command_cc(argv + 1);
    if (argc < 2)
        fail("no command given; see 'markus --help'");
    if (strcmp(argv[1], "help") == 0 && argc == 3) {
        static char help[] = "--help";
        argv[1] = argv[2];
        argv[2] = help;
    }
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (strcmp(argv[1], commands[i].name) == 0)
            finish(commands[i].run(argv + 2));
    if (strcmp(argv[1], "help") == 0)
        flag_fallback("--help", "markus", print_help);
    struct guess guess = {.typed = argv[1], .length = strlen(argv[1])};
    for (size_t i = 0; i < COUNT_OF(commands) && guess.length > 2; i++)
        guess_consider(&guess, commands[i].name);
    if (argv[1][0] != '-' && guess.best)
        fail(
            "unknown command '%s'; did you mean 'markus %s'? To run a program, use 'markus run %s'",
            argv[1], guess.best, argv[1]);
    if (argv[1][0] != '-')
        fail("unknown command '%s'; to run a program, use 'markus run %s'", argv[1], argv[1]);
    flag_fallback(argv[1], "markus", print_help);
}
