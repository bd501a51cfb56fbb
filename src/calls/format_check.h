/* The memory that a call of the printf family will touch through its format. */
#ifndef MARKUS_CALLS_FORMAT_CHECK_H
#define MARKUS_CALLS_FORMAT_CHECK_H

#include "base/base.h"

#include <stdarg.h>

/* Checks the format, and the arguments of %s and %n. `unit` is the size of the format's characters.
 * Leaves `arguments` as they were. It gives up at a conversion that the program has registered. */
void markus_check_format(const void *format, size_t unit, va_list arguments);

#endif
