// Each of the twenty forms of new and delete is served by markus.
#include "case.h"
#include <initializer_list>
#include <markus.h>
#include <new>

static void *volatile block;

#define EXPECT_SERVED(allocation, release)                                                       \
    do {                                                                                         \
        block = (allocation);                                                                    \
        check(markus_block_state(block) == MARKUS_LIVE, "%s: not live", #allocation);            \
        release;                                                                                 \
        check(markus_block_state(block) == MARKUS_QUARANTINED, "%s: not quarantined", #release); \
    } while (0)

#define EXPECT_ALL_SERVED(NEW, DELETE)                                                     \
    EXPECT_SERVED(NEW(size), DELETE(block));                                               \
    EXPECT_SERVED(NEW(size), DELETE(block, size));                                         \
    EXPECT_SERVED(NEW(size, std::nothrow), DELETE(block, std::nothrow));                   \
    EXPECT_SERVED(NEW(size, aligned), DELETE(block, aligned));                             \
    EXPECT_SERVED(NEW(size, aligned), DELETE(block, size, aligned));                       \
    EXPECT_SERVED(NEW(size, aligned, std::nothrow), DELETE(block, aligned, std::nothrow)); \
    must((uintptr_t)block % size_t(aligned) == 0)

int main()
{
    for (size_t size = 0; size < 4 * MIB; size = size * 2 + 1) {
        for (auto aligned : {std::align_val_t(32), std::align_val_t(8192)}) {
            EXPECT_ALL_SERVED(operator new, operator delete);
            EXPECT_ALL_SERVED(operator new[], operator delete[]);
        }
    }
}
