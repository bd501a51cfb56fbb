/* getenv, under a name that nothing can interpose. */
#ifndef MARKUS_LIBC_ALLOC_POOL_SWITCHES_H
#define MARKUS_LIBC_ALLOC_POOL_SWITCHES_H

char *own_getenv(const char *name);

/* The one that ours calls. */
__typeof__(&own_getenv) hidden_getenv(void);

#endif
