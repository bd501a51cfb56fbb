/* Shows this process to `markus check` and `markus stats`: see format/facts.h. */
#ifndef MARKUS_OS_FACTS_H
#define MARKUS_OS_FACTS_H

#include "format/facts.h"

void facts_publish(struct facts_heap heap);

/* For good, and for children made by fork. Needs the layout, and costs one system call. */
void facts_raise(enum fact_flag flag);

/* `text` must last, and must not lie in a block. It may be changed in place. */
void facts_say(enum fact_text fact, const char *text);

/* Since the library started, in this process or the one that it was forked from. */
uint64_t facts_elapsed_ns(void);

#endif
