/* Opens and closes the library while blocks from glibc are live, then forks and starts a thread. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static void *churn(void *unused)
{
    for (int i = 0; i < 20000; i++) {
        void *volatile block = malloc(1000);
        free(block);
    }
    return unused;
}

int main(int argc, char **argv)
{
    static void *volatile before;
    before = malloc(100);
    void *library = argc == 2 ? dlopen(argv[1], RTLD_NOW | RTLD_GLOBAL) : NULL;
    if (!library)
        return 1;
    int (*is_active)(void) = (int (*)(void))dlsym(library, "markus_is_active");
    if (!is_active || is_active())
        return 2;
    before = realloc(before, 5000);
    dlclose(library);
    free(before);

    pthread_t thread;
    if (pthread_create(&thread, NULL, churn, NULL) != 0 || pthread_join(thread, NULL) != 0)
        return 3;
    int status;
    pid_t child = fork();
    if (child == 0)
        _exit(churn(NULL) != NULL);
    return waitpid(child, &status, 0) == child && status == 0 ? 0 : 4;
}
