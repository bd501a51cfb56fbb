// Frees an object from a pool while a global points to it, and says whether it was handed out
// again. With -DGLIB it is linked with GLib, whose constructor then runs before that of markus.
#include "case.h"

#ifdef GLIB
enum { TYPE_OBJECT = 20 << 2 };
extern "C" {
void *g_object_new(size_t type, const char *, ...);
void g_object_unref(void *);
extern const unsigned glib_minor_version;
}
#define MAKE() g_object_new(TYPE_OBJECT, nullptr)
#define DROP(object) g_object_unref(object)
#define HAS_POOL (glib_minor_version < 76)
#else
#include <ext/pool_allocator.h>
#define MAKE() __gnu_cxx::__pool_alloc<long>().allocate(4)
#define DROP(object) __gnu_cxx::__pool_alloc<long>().deallocate(static_cast<long *>(object), 4)
#define HAS_POOL true
#endif

static void *volatile dangling;

int main(int argc, char **)
{
    if (!HAS_POOL)
        skip("this GLib has no pool");
    DROP(dangling = MAKE());
    bool reused = false;
    for (int i = 0; i < 100000 && !reused; i++) {
        void *object = MAKE();
        reused = object == dangling;
        DROP(object);
    }
    printf("%s ready\n", reused ? "reused" : "held");
    fflush(stdout);
    if (argc > 1)
        pause();
}
