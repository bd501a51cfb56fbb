/* A heap of nodes that are linked in a random order. */
#ifndef LINKED_H
#define LINKED_H

#include "../bench.h"

struct node {
    struct node *next, *previous;
    uint64_t stamp;
    char rest[224];
};

/* Each node goes in after an earlier one that is chosen at random. Returns the head of the ring. */
static inline struct node *link_heap(size_t bytes)
{
    size_t count = bytes / sizeof(struct node);
    struct node **nodes = allocate(count * sizeof(struct node *));
    uint64_t random = 1;
    struct node *head = nodes[0] = allocate(sizeof *head);
    *head = (struct node){.next = head, .previous = head};
    for (size_t i = 1; i < count; i++) {
        struct node *before = nodes[random_below(&random, i)];
        struct node *node = nodes[i] = allocate(sizeof *node);
        *node = (struct node){.next = before->next, .previous = before, .stamp = i};
        before->next = node->next->previous = node;
    }
    free(nodes);
    return head;
}

#endif
