/* Prints how many pages of a pool stay once all its blocks have gone. They do not fill their spans
 * exactly. */
#include "../correct/case.h"

#include <malloc.h>
#include <markus.h>
#include <sys/mman.h>
#include <unistd.h>

enum { BLOCKS = 20000 };

static uintptr_t hidden[BLOCKS];

int main(void)
{
    uintptr_t page_bytes = (uintptr_t)getpagesize(), last = 0;
#pragma nounroll
    for (int i = 0; i < BLOCKS; i++)
        hidden[i] = ~(uintptr_t)memset(opaque(malloc(200)), 1, 200);
    for (int i = 0; i < BLOCKS; i++)
        free((void *)~hidden[i]);
    markus_audit();
    malloc_trim(0);

    int resident = 0;
    for (int i = 0; i < BLOCKS; i++) {
        uintptr_t page = ~hidden[i] & -page_bytes;
        unsigned char present = 0;
        if (page != last && !mincore((void *)page, 1, &present))
            resident += present & 1;
        last = page;
    }
    printf("%d\n", resident);
}
