/* glibc frees a thread's TLS under the lock that starting and joining the library's threads takes.
 * Built with -DPLUGIN, this is the library that supplies the TLS, and the program's argument. */
#ifdef PLUGIN

static __thread char storage[100000];

void *touch_storage(void *unused)
{
    (void)unused;
    storage[0] = 1;
    return storage;
}

#else

#include "bystander.h"
#include <dlfcn.h>

static void *(*touch_storage)(void *);

static void *start_and_join(void *unused)
{
    pthread_attr_t attributes;
    must(pthread_attr_init(&attributes) == 0);
    must(pthread_attr_setstack(&attributes, map_anonymous(MIB, MAP_PRIVATE), MIB) == 0);
    while (!bystander_done) {
        pthread_t thread;
        must(pthread_create(&thread, &attributes, touch_storage, NULL) == 0);
        join(thread);
    }
    return unused;
}

int main(int argc, char **argv)
{
    pthread_t threads[3];
    must(argc == 2 && (touch_storage = dlsym(dlopen(argv[1], RTLD_NOW), "touch_storage")));
    start_churning();
    for (size_t i = 0; i < COUNT(threads); i++)
        threads[i] = start(start_and_join, NULL);
    for (int i = 0; i < 500; i++, usleep(300))
        unshare(0); /* ends the library's threads, whether or not the kernel allows it */
    stop_churning();
    for (size_t i = 0; i < COUNT(threads); i++)
        join(threads[i]);
}

#endif
