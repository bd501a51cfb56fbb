/* A program can have every pthread key, and still ends with its last thread. */
#include "case.h"
#include <limits.h>

static pthread_key_t keys[PTHREAD_KEYS_MAX];
static atomic_size_t destroyed;

static void destroy(void *value)
{
    must(value == keys);
    destroyed++;
}

static void *use_keys(void *unused)
{
    for (size_t i = 0; i < COUNT(keys); i++)
        must(!pthread_getspecific(keys[i]) && !pthread_setspecific(keys[i], keys));
    churn_bounded();
    return unused;
}

int main(void)
{
    churn(64 * MIB);
    for (size_t i = 0; i < COUNT(keys); i++)
        check(pthread_key_create(&keys[i], destroy) == 0, "only %zu keys can be made", i);
    must(pthread_key_create(&(pthread_key_t){0}, NULL) == EAGAIN);
    join(start(use_keys, NULL));
    must(destroyed == COUNT(keys));
    start(use_keys, NULL);
    pthread_exit(NULL);
}
