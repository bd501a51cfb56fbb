// Two uses of new must never share an address.
#include "victims.h"

#include <new>
#include <string>

struct Plain {
    char bytes[SIZE];
};
struct alignas(64) Aligned {
    char bytes[64];
};

template <typename Type> static void destroy(void *block)
{
    delete static_cast<Type *>(block);
}

static void destroy_array(void *block)
{
    delete[] static_cast<char *>(block);
}

#define TWO_SITES(name, bytes, call, release)     \
    static void name()                            \
    {                                             \
        EXPECT_APART(bytes, call, call, release); \
    }

NOINLINE static void *after_throw()
{
    try {
        throw std::string(SIZE, 'x');
    } catch (const std::string &) {
        return new Plain;
    }
}

// The C++ library allocates the characters, in code that was not compiled here.
static void *characters()
{
    alignas(std::string) static char place[sizeof(std::string)];
    auto *text = new (place) std::string;
    text->resize(SIZE - 1);
    return text->data();
}

static void release_characters(void *block)
{
    operator delete(block);
}

TWO_SITES(by_new, SIZE, new Plain, destroy<Plain>)
TWO_SITES(by_array_new, SIZE, new char[SIZE], destroy_array)
TWO_SITES(by_nothrow_new, SIZE, new (std::nothrow) Plain, destroy<Plain>)
TWO_SITES(by_aligned_new, 64, new Aligned, destroy<Aligned>)
TWO_SITES(in_handler, SIZE, after_throw(), destroy<Plain>)
TWO_SITES(in_library, SIZE, characters(), release_characters)

/* clang-format off */
#define ALL(X) \
    X(by_new) X(by_array_new) X(by_nothrow_new) X(by_aligned_new) X(in_handler) X(in_library)
/* clang-format on */
SCENARIOS_MAIN(ALL)
