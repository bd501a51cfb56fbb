// Allocates through new alone, on several threads, and unwinds through the allocator.
#include <new>
#include <thread>
#include <vector>

static std::vector<char> *volatile escape;

static void churn()
{
    for (int i = 0; i < 20000; i++) {
        auto *vector = new std::vector<char>(1000);
        escape = vector;
        delete vector;
    }
}

int main(int argc, char **)
{
    std::thread other(churn);
    churn();
    other.join();
    try {
        escape = new std::vector<char>(size_t(argc) << 60);
    } catch (const std::bad_alloc &) {
        return 0;
    }
    return 1;
}
