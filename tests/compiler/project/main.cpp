// Two calls reach malloc through an archive and a shared library, and must get different contexts.
#include <cstdint>
#include <cstdlib>
#include <stdexcept>

extern "C" {
void *from_archive(size_t size);
extern const int from_assembly;
extern uint64_t context_of_last_block;
}

int main()
{
    free(from_archive(1));
    uint64_t first = context_of_last_block;
    free(from_archive(1));
    try {
        throw std::runtime_error("caught");
    } catch (const std::exception &) {
        return first != context_of_last_block && from_assembly == 42 ? 0 : 1;
    }
}
