/* The program's own free forwards to ours. glibc calls it from pthread_join, under the lock that
 * starting a thread takes. Afterwards a growing heap must still get our threads. */
#include "case.h"

void __libc_free(void *);

void free(void *block)
{
    __libc_free(block);
    opaque(block); /* so that this frame stays on the stack */
}

int main(void)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, map_anonymous(MIB, MAP_PRIVATE), MIB);
    for (int i = 0; i < 6000; i++) {
        pthread_t thread;
        must(pthread_create(&thread, &attributes, opaque, NULL) == 0);
        join(thread);
    }
    keep_alive(16 * MIB);
    churn(64 * MIB);
}
