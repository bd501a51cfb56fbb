// A use after free in a function whose name is long enough for a report to shorten it.
#include <map>
#include <string>

template <typename Key> struct Shelf {
    [[gnu::noinline]] static int read_late(const Key &key, const volatile int *number)
    {
        return [&](int more) { return *number + more; }(static_cast<int>(key.size()));
    }
};

int *volatile kept;

int main()
{
    kept = new int(0);
    delete kept;
    // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDelete)
    return Shelf<std::map<std::string, int>>::read_late({}, kept) * 0;
}
