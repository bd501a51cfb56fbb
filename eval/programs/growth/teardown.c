/* teardown [MIB]: builds a linked heap, and frees it in the order of the links. */
#include "linked.h"

int main(int argc, char **argv)
{
    struct node *node = link_heap(argument(argc, argv, 1, 200) * MIB);
    uint64_t sum = 0;
    node->previous->next = NULL;
    for (struct node *next; node; node = next) {
        next = node->next;
        sum += node->stamp;
        free(node);
    }
    report_checksum(sum);
    return 0;
}
