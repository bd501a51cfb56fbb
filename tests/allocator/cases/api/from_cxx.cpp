// markus.h works from C++, the hook for default options included, and sees what new allocates.
#include "case.h"
#include <markus.h>
#include <string>

const char *markus_default_options()
{
    return "ratio=7,floor=1G";
}

int main()
{
    char value[16];
    must(markus_is_active() && markus_version() == std::string(MARKUS_VERSION));
    must(markus_get_option("ratio", value, sizeof value) == 0 && value == std::string("7"));

    int *volatile numbers = new int[100]();
    must(markus_block_state(numbers + 99) == MARKUS_LIVE);
    delete[] numbers;
    must(markus_audit() == 0 && markus_block_state(numbers) == MARKUS_QUARANTINED);

    markus_stats stats{};
    must(markus_get_stats(&stats, sizeof stats) == sizeof stats && stats.bytes_held >= 400);
}
