/* Code that reads whole words past an end, marked in each way that AddressSanitizer accepts. */
#include "case.h"

#define SUM_WORDS(text)                                                               \
    {                                                                                 \
        using Word __attribute__((may_alias)) = const volatile uint64_t;              \
        return reinterpret_cast<Word *>(text)[0] + reinterpret_cast<Word *>(text)[1]; \
    }

__attribute__((no_sanitize("address"))) static uint64_t usual(char *text) SUM_WORDS(text);
__attribute__((no_sanitize_address)) static uint64_t older(char *text) SUM_WORDS(text);
[[clang::no_sanitize("thread", "address")]] static uint64_t declared(char *text);
static uint64_t declared(char *text) SUM_WORDS(text);

namespace inner
{
template <typename T> [[gnu::no_sanitize_address]] uint64_t pattern(T *text) SUM_WORDS(text);

template <typename T> struct Holder {
    __attribute__((no_sanitize("address"))) static uint64_t member(T *text) SUM_WORDS(text);
};
} // namespace inner

__attribute__((annotate("the program's own"))) int main()
{
    auto lambda = [](char *text) __attribute__((no_sanitize("address"))) SUM_WORDS(text);
    char *text = static_cast<char *>(opaque(calloc(1, 9)));
    usual(text), older(text), declared(text), lambda(text);
    inner::pattern(text), inner::Holder<char>::member(text);
    free(text);
}
