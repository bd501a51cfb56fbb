/* A pointer into a buffer is read after realloc has moved the buffer. */
#include "bug.h"

static char *volatile cursor, *volatile buffer;

int main(void)
{
    buffer = filled(OBJECT_BYTES, 'x');
    cursor = buffer + OBJECT_BYTES / 2;
    buffer = realloc(buffer, MIB);
    char secret[OBJECT_BYTES];
    spray(memset(secret, 'S', sizeof secret));
    check(*cursor != 'S', "missed: a secret leaked");
}
