// Prints its mappings as module lines, then real addresses for a record that a test writes.
#include <cstdio>
#include <fstream>
#include <string>

namespace editor
{
void *recent[4096];
}
static void *last_closed = &last_closed;

[[gnu::noinline]] static void show_caller(const char *name)
{
    std::printf("%s %p\n", name, __builtin_return_address(0));
}

[[gnu::always_inline]] static inline void grow()
{
    show_caller("allocated"); // line: grow
}

namespace editor
{
[[gnu::noinline]] void open_buffer(int)
{
    grow(); // line: open_buffer
    asm volatile("");
}
} // namespace editor

int main()
{
    std::ifstream maps("/proc/self/maps");
    for (std::string line; std::getline(maps, line);) {
        unsigned long start, end, offset;
        size_t path = line.find('/');
        if (path != std::string::npos &&
            std::sscanf(line.c_str(), "%lx-%lx %*s %lx", &start, &end, &offset) == 3)
            std::printf("module %lx %lx %lx %s\n", start, end, offset, line.c_str() + path);
    }
    editor::open_buffer(0);
    show_caller("freed"); // line: freed
    show_caller("owner"); // line: owner
    std::printf("bss %p\ndata %p\n", (void *)&editor::recent[4000], (void *)&last_closed);
}
