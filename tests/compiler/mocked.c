/* Makes one call of each function in mocks.c. It names nothing else there, so only those calls
 * can bring a library of them in. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int call_each(const char *text)
{
    (void)write(-1, text, 1);
    char *volatile copy = strdup(text);
    return dprintf(-1, "%s.", copy);
}
