/* One measured run of a program. */
#ifndef MARKUS_COMMAND_TRIAL_H
#define MARKUS_COMMAND_TRIAL_H

#include <signal.h>
#include <stdint.h>

enum measure { WALL_US, CPU_US, PEAK_BYTES, MEASURE_COUNT };

struct trial {
    uint64_t amounts[MEASURE_COUNT];
    int status;   /* as from wait */
    char *errors; /* the end of its standard error, as a new string */
};

/* The signal that asked this process to stop, or 0. It is passed on to a running program. */
extern volatile sig_atomic_t trial_interruption;

/* Call once, first. Standard input is replayed for each run if it is a file, and is otherwise
 * empty. Standard output is discarded. */
void trials_prepare(void);

struct trial trial_run(char **arguments, char **environment);

#endif
