/* C++'s new and delete. */
#ifndef MARKUS_LIBC_ALLOC_OPERATORS_H
#define MARKUS_LIBC_ALLOC_OPERATORS_H

#include <stdbool.h>

/* Whether a mangled name is that of some global new or delete. */
bool operator_has_name(const char *name);

/* In a C program, our operators would be the only ones in the global scope, and so would displace
 * those of each C++ plugin, along with its new handler and its bad_alloc. This takes them out of
 * our symbol table. The plugin's own end in malloc and free. */
void operators_withdraw_unneeded(void);

#endif
