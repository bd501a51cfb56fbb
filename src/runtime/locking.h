/* mlockall with tags. The kernel would count the heap once for each alias against RLIMIT_MEMLOCK.
 * So we lock each mapping by itself, and of the aliases only the part of the first that is in use.
 * Locks: none held on entry. */
#ifndef MARKUS_RUNTIME_LOCKING_H
#define MARKUS_RUNTIME_LOCKING_H

/* Each returns 0 or -errno. Without tags, they are the plain system calls. */
long locking_lock_all(int flags);
long locking_unlock_all(void);

#endif
