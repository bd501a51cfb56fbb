/* A freed object is read after its place may have gone to one of another type. */
#include "bug.h"

static struct account {
    char name[OBJECT_BYTES - sizeof(long)];
    long is_admin;
} *volatile current;

int main(void)
{
    current = calloc(1, sizeof *current);
    free(current);
    char message[OBJECT_BYTES];
    spray(memset(message, 'A', sizeof message));
    check(!current->is_admin, "missed: a message was taken for an administrator's account");
}
