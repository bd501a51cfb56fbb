// A plugin for plugin_host.c, which is C. With -DREPLACES it has operators of its own.
#include "states.h"
#include <new>
#include <string>

static volatile int news, deletes, handler_calls;

#ifdef REPLACES
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wsized-deallocation"
#endif

NOINLINE void *operator new(size_t size)
{
    news = news + 1;
    return size < GIB ? filled(size, 0) : throw std::bad_alloc();
}

NOINLINE void operator delete(void *block) noexcept
{
    deletes = deletes + 1;
    free(block);
}
#endif

static void give_up()
{
    handler_calls = handler_calls + 1;
    std::set_new_handler(nullptr);
}

extern "C" void plugin_use_operators()
{
    expect_freed_by(::operator delete, ::operator new(100));
    expect_freed_by(::operator delete[], ::operator new[](100));
    opaque(std::string(1000, 'x').data());

    volatile size_t too_much = PTRDIFF_MAX / 2;
    std::set_new_handler(give_up);
    try {
        opaque(new char[too_much]);
        fail("new gave an impossible block");
    } catch (const std::bad_alloc &) {
        must(!new (std::nothrow) char[too_much]);
    }
#ifdef REPLACES
    check(news == 5 && deletes == 3, "its operators had %d and %d calls", news, deletes);
#else
    check(handler_calls == 1 && !news && !deletes, "its new handler had %d calls", handler_calls);
#endif
}
