// Every form of new and delete works, also in thread_local destructors. On failure
// new calls the new_handler, passes on what it throws, or throws bad_alloc.
#include "case.h"
#include <memory>
#include <new>
#include <thread>

struct alignas(4096) Page {
    char bytes[5000];
};
struct Base {
    virtual ~Base() = default;
};
struct Derived : Base {
    char bytes[700];
};
struct Exhausted : std::bad_alloc {
};

static volatile size_t huge = SIZE_MAX / 4;
static int handler_calls;

template <class Exception, class... Extra> static bool throws(Extra... extra)
{
    try {
        opaque(operator new(huge, extra...));
    } catch (const Exception &) {
        return true;
    } catch (...) {
    }
    return false;
}

static void use_every_form()
{
    thread_local auto freed_at_thread_exit = std::make_unique<Page>();
    for (int turn = 0; turn < 6000; turn++) {
        Page *one = new Page(), *many = new (std::nothrow) Page[3]();
        check(many && ((uintptr_t)opaque(one) | (uintptr_t)opaque(many)) % alignof(Page) == 0,
              "aligned new missed its alignment");
        delete one;
        delete[] many;
        delete static_cast<Base *>(opaque(new Derived));
        delete[] static_cast<Derived *>(opaque(new Derived[turn % 5]));
        operator delete(opaque(operator new(turn)), size_t(turn));
    }
}

int main()
{
    std::thread thread(use_every_form);
    use_every_form();
    thread.join();

    check(!opaque(operator new(huge, std::nothrow)), "nothrow new did not return null");
    check(throws<std::bad_alloc>(), "new did not throw bad_alloc");
    check(throws<std::bad_alloc>(std::align_val_t(256)), "aligned new did not throw bad_alloc");

    std::set_new_handler([] {
        churn(MIB);
        if (++handler_calls == 3)
            std::set_new_handler(nullptr);
    });
    check(throws<std::bad_alloc>() && handler_calls == 3, "the new_handler ran %d times, not 3",
          handler_calls);

    std::set_new_handler([] { throw Exhausted(); });
    check(throws<Exhausted>(), "the new_handler's own exception was replaced");
    check(!opaque(operator new(huge, std::nothrow)), "nothrow new did not return null");
}
