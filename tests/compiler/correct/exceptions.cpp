/* Exceptions unwind through frames with arrays, destructors and containers, 30,000 times.
 * Stack slots must come back, and objects that the C++ library allocated must stay usable. */
#include "case.h"

#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

static long destroyed;
struct Counted {
    char name[40] = "counted";
    ~Counted()
    {
        destroyed += opaque(name)[0] == 'c';
    }
};

NOINLINE static void without_cleanup(int depth)
{
    char buffer[4000];
    opaque(buffer)[3999] = 1;
    if (!depth)
        throw std::runtime_error(std::string(100, 'e'));
    without_cleanup(depth - 1);
    CHECK(!opaque(buffer));
}

NOINLINE static void with_cleanup()
{
    Counted local;
    auto owned = std::make_unique<Counted>();
    without_cleanup(3);
}

int main()
{
    std::map<int, std::vector<std::string>> messages;
    for (int round = 0; round < 30000; round++)
        try {
            with_cleanup();
        } catch (const std::exception &error) {
            messages[round % 50].push_back(error.what());
            messages.erase(round * 7 % 51);
        }
    CHECK(destroyed == 60000);
    for (auto &entry : messages)
        for (auto &message : entry.second)
            CHECK(message == std::string(100, 'e'));
}
