/* Leaves one dangling pointer in each kind of holder. A comment marks each line that the report
 * must name. The sizes tell the blocks apart. */
#include "case.h"

struct document {
    long id;
    char *volatile cached_title;
};

static char *volatile recent[4];
static struct document *volatile open_document;
static sem_t ready;

static NOINLINE char *make_buffer(size_t size)
{
    return opaque(malloc(size)); /* make_buffer allocates */
}

static NOINLINE void plant_in_global(void)
{
    for (int i = 1; i < 4; i++) {
        recent[i] = make_buffer(2000); /* global allocated */
        free(recent[i]);               /* global freed */
        opaque(NULL);
    }
}

static NOINLINE void plant_in_heap(void)
{
    open_document = calloc(1, sizeof *open_document); /* holder allocated */
    open_document->cached_title = malloc(300000);     /* heap allocated */
    free(open_document->cached_title);                /* heap freed */
    opaque(NULL);
}

static NOINLINE void plant_in_mapping(void)
{
    char *volatile *table = (char *volatile *)map_anonymous(64 * MIB, MAP_PRIVATE) + MIB;
    *table = malloc(700);                 /* mapping allocated */
    free(opaque(realloc(*table, 70000))); /* mapping freed */
}

static void *plant_on_stack(void *unused)
{
    char *volatile line = malloc(900); /* stack allocated */
    free(line);                        /* stack freed */
    printf("%d\n", gettid());
    sem_post(&ready);
    for (;;)
        pause();
    return unused;
}

/* Only stack that has been left points to these. */
static NOINLINE void tidy(int depth)
{
    char *volatile blocks[100];
    for (size_t i = 0; i < COUNT(blocks); i++)
        free(blocks[i] = malloc(5555));
    if (depth)
        tidy(depth - 1);
    opaque(NULL);
}

int main(void)
{
    pthread_t thread;
    sem_init(&ready, 0, 0);
    must(pthread_create(&thread, NULL, plant_on_stack, NULL) == 0);
    while (sem_wait(&ready) != 0) {
    }
    plant_in_global();
    plant_in_heap();
    plant_in_mapping();
    tidy(20);
    return 0;
}
