/* The calls that set a signal's action. They matter only to report_faults and revoke. */
#include "diagnose/fault_report.h"
#include "os/next.h"

#include <signal.h>

#define WRAP(type, name, parameters, arguments)             \
    EXPORT type name parameters                             \
    {                                                       \
        bool stepped_back = fault_report_step_back(number); \
        type result = NEXT(name) arguments;                 \
        fault_report_step_in(stepped_back);                 \
        return result;                                      \
    }

WRAP(int, sigaction, (int number, const struct sigaction *action, struct sigaction *old),
     (number, action, old))
WRAP(sighandler_t, signal, (int number, sighandler_t handler), (number, handler))

/* What `signal` means to a program that asks for strict ISO C or POSIX. */
WRAP(sighandler_t, __sysv_signal, (int number, sighandler_t handler), (number, handler))
