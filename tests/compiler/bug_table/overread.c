/* A reply is made of more bytes than the request had. */
#include "bug.h"

static char reply[2000];

int main(void)
{
    const char secret[OBJECT_BYTES] = "a secret";
    char *request = NULL;
    for (int i = 0; i < 200; i++) {
        char *block = (char *)memcpy(opaque(malloc(OBJECT_BYTES)), secret, OBJECT_BYTES);
        request = i == 100 ? (char *)memset(block, 'A', OBJECT_BYTES) : request;
    }
    memcpy(reply, opaque(request), sizeof reply);
    check(!memmem(reply, sizeof reply, secret, strlen(secret)), "missed: a secret was sent");
}
