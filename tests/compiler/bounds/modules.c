/* Opens the library that is its second argument. */
#include "case.h"

#include <dlfcn.h>
#include <sys/mman.h>

static const char *path;

static void *open_and_use(void)
{
    void *library = dlopen(path, RTLD_NOW);
    CHECK(library);
    char *exported = dlsym(library, "exported");
    CHECK(!strcmp(exported, "exported") && dlsym(library, "other_name") == exported);
    CHECK((uintptr_t)dlsym(library, "zeroed") % 256 == 0);
    CHECK(holds(dlsym(library, "zeroed"), 0, sizeof(long) << 16));
    CHECK(((int (*)(size_t))dlsym(library, "chosen"))(2) == 'c' + 2 + 'p');
    return library;
}

/* What is mapped where the library was has no red zones. */
static void close_and_reuse(void)
{
    for (int round = 0; round < 3; round++) {
        void *library = open_and_use();
        uintptr_t page = (uintptr_t)dlsym(library, "exported") & ~(uintptr_t)0xfff;
        CHECK(!dlclose(library));
        void *mapped = mmap((void *)page, 4096, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
        CHECK(mapped == (void *)page);
        fill(mapped, 223, 4096);
        CHECK(holds(mapped, 223, 4096));
    }
}

static void overflow(void)
{
    ((int (*)(size_t))dlsym(open_and_use(), "read_exported"))(24);
}

int main(int argc, char **argv)
{
    path = argv[argc - 1];
    PART(close_and_reuse), PART(overflow);
    return 2;
}
