/* Uses the system's libgc and malloc side by side. */
#include <gc.h>
#include <stdlib.h>

int main(void)
{
    GC_INIT();
    long *volatile kept = GC_MALLOC(sizeof(long));
    *kept = 42;
    for (int i = 0; i < 20000; i++) {
        void *volatile block = malloc(1000);
        free(block);
        if (!GC_MALLOC(1000))
            return 1;
    }
    return !(*kept == 42 && GC_get_gc_no() > 1);
}
