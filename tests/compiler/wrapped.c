/* Linked with --wrap=malloc, as mocks are. */
#include <stdlib.h>

void *__real_malloc(size_t size);
static volatile int calls;

void *__wrap_malloc(size_t size)
{
    calls++;
    return __real_malloc(size);
}

int main(void)
{
    void *volatile block = malloc(1);
    free(block);
    return calls == 1 ? 0 : 1;
}
