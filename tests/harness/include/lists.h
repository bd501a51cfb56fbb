/* Doubly linked lists, whose nodes still point to each other when they are freed. */
#ifndef LISTS_H
#define LISTS_H

#include "case.h"

struct node {
    struct node *next, *previous;
};

static NOINLINE struct node *build_list(size_t node_size, size_t total)
{
    struct node *head = NULL;
    for (size_t i = 0; i < total / node_size; i++) {
        struct node *node = filled(node_size, 1);
        *node = (struct node){head, NULL};
        if (head)
            head->previous = node;
        head = node;
    }
    return head;
}

static NOINLINE void free_list(struct node *head)
{
    for (struct node *next; head; head = next) {
        next = head->next;
        free(head);
    }
}

#endif
