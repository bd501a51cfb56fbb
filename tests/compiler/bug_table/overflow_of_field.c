/* A write that runs from one field of an object into the next. */
#include "bug.h"

int main(void)
{
    struct account {
        char name[OBJECT_BYTES], rights[OBJECT_BYTES];
    } *account = malloc(sizeof *account);
    run_past(account->name, sizeof account->name);
}
