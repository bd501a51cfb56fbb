// An iterator is written through after its vector has grown.
#include "bug.h"

#include <vector>

namespace
{
std::vector<long> scores(OBJECT_BYTES / sizeof(long));
std::vector<long>::iterator best;
} // namespace

int main()
{
    best = scores.begin() + 3;
    scores.push_back(0);
    const char other[OBJECT_BYTES] = "another object";
    opaque(&best);
    spray(other);
    *best = 100;
    opaque(&best);
    check_spray(other);
}
