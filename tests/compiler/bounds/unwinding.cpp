// Slots come back from every kind of frame that an exception or a cancellation passes through.
#include "case.h"

#include <initializer_list>
#include <pthread.h>

namespace
{

volatile size_t hundred = 100;

struct Cleanup {
    char text[100];
    Cleanup()
    {
        fill(text, 1, sizeof text);
    }
    ~Cleanup()
    {
        char scratch[100];
        fill(scratch, 2, sizeof scratch);
        CHECK(holds(text, 1, sizeof text));
    }
};

NOINLINE void withoutHandler(bool exitThread)
{
    char fixed[100];
    fill(fixed, 3, sizeof fixed);
    fill(__builtin_alloca(hundred), 4, hundred);
    if (exitThread)
        pthread_exit(nullptr);
    throw 1;
}

NOINLINE void withOtherHandler(bool exitThread)
{
    char fixed[100];
    fill(fixed, 5, sizeof fixed);
    try {
        withoutHandler(exitThread);
    } catch (const char *) {
        abort();
    }
}

NOINLINE void withCleanup(bool exitThread)
{
    Cleanup cleanup;
    withOtherHandler(exitThread);
}

UNCHECKED void catchInExemptFunction(void (*body)(bool))
{
    try {
        body(false);
    } catch (int) {
        return;
    }
    abort();
}

void exceptions()
{
    uintptr_t before = next_slot();
    for (auto body : {withoutHandler, withOtherHandler, withCleanup}) {
        catchInExemptFunction(body);
        CHECK(next_slot() == before);
    }
}

void thread_exit()
{
    pthread_t thread;
    auto body = [](void *) -> void * {
        withCleanup(true);
        abort();
    };
    CHECK(!pthread_create(&thread, nullptr, body, nullptr) && !pthread_join(thread, nullptr));
}

} // namespace

int main(int argc, char **argv)
{
    PART(exceptions), PART(thread_exit);
    return 2;
}
