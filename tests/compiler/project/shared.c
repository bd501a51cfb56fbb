#include <stdint.h>
#include <stdlib.h>

extern __thread volatile uint64_t markus_rt_context;
uint64_t context_of_last_block;

void *from_shared(size_t size)
{
    context_of_last_block = markus_rt_context;
    return malloc(size);
}
