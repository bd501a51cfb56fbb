/* Shows this process to `markus check` and `markus stats`: see format/bulletin.h. */
#ifndef MARKUS_OS_BULLETIN_H
#define MARKUS_OS_BULLETIN_H

#include "format/bulletin.h"

void bulletin_publish(struct bulletin_heap heap);

/* For good, and for children made by fork. Needs the layout, and costs one system call. */
void bulletin_raise(enum bulletin_flag flag);

/* `text` must last, and must not lie in a block. It may be changed in place. */
void bulletin_say(enum bulletin_text which, const char *text);

/* Since the library started, in this process or the one that it was forked from. */
uint64_t bulletin_elapsed_ns(void);

#endif
