/* For configure: does this libgc start a marker when GC_NPROCS is 2, and collect with no thread
 * registered? */
#define GC_THREADS
#define GC_NO_THREAD_REDIRECTS
#include <gc/gc.h>
#include <gc/gc_mark.h>

#if GC_VERSION_MAJOR < 8
#error "markus needs libgc 8.0 or later"
#endif

static void GC_CALLBACK push_nothing(void)
{
}

int probe(void)
{
    GC_set_no_dls(1);
    GC_set_dont_precollect(1);
    GC_init();
    GC_disable();
    void *volatile object = GC_malloc(sizeof object);
    GC_enable();
    GC_set_push_other_roots(push_nothing);
    GC_unregister_my_thread();
    GC_start_mark_threads();
    GC_gcollect();
    return !object || GC_get_parallel() < 1;
}
