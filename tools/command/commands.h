/* The subcommands. Each takes the arguments after its name, and returns the exit status.
 * The process then ends, so they do not free what lasts until then. */
#ifndef MARKUS_COMMAND_COMMANDS_H
#define MARKUS_COMMAND_COMMANDS_H

int command_run(char **arguments);
int command_enable(char **arguments);
int command_disable(char **arguments);
int command_status(char **arguments);
int command_check(char **arguments);
int command_stats(char **arguments);
int command_bench(char **arguments);
int command_doctor(char **arguments);
int command_debug(char **arguments);
int command_report(char **arguments);
int command_options(char **arguments);
int command_cc(char **arguments);
int command_cxx(char **arguments);
int command_core(char **arguments);

#endif
