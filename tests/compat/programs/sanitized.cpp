// Crosses what the library wraps. With an argument, it has a bug for each sanitizer to find.
#include <cstdlib>
#include <dlfcn.h>
#include <pthread.h>
#include <stdexcept>
#include <sys/wait.h>
#include <unistd.h>

static int ends[2];

static void *answer(void *)
{
    int *number = new int(7);
    return write(ends[1], number, sizeof *number) == sizeof *number ? number : nullptr;
}

static void *have_bugs(void *)
{
    volatile int *unset = new int, *freed = new int(1);
    if (*unset == 7)
        usleep(1);
    delete freed;
    return *freed ? nullptr : malloc(1); // NOLINT(clang-analyzer-cplusplus.NewDelete)
}

int main(int argc, char **)
{
    pthread_t thread;
    void *result = nullptr;
    int number = 0, status = 1;
    if (pipe(ends) || pthread_create(&thread, nullptr, answer, nullptr) ||
        read(ends[0], &number, sizeof number) < 0 || pthread_join(thread, &result) || number != 7)
        return 1;
    delete static_cast<int *>(result);

    try {
        throw std::runtime_error("allocated by the C++ runtime");
    } catch (const std::runtime_error &) {
        free(reinterpret_cast<decltype(&malloc)>(dlsym(RTLD_DEFAULT, "malloc"))(10));
    }
    if (!dlopen("libm.so.6", RTLD_NOW))
        return 1;
    if (fork() == 0)
        _exit(0);
    if (argc > 1 && !pthread_create(&thread, nullptr, have_bugs, nullptr))
        pthread_join(thread, nullptr);
    return wait(&status) < 0 || status;
}
