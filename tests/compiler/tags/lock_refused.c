/* Locks all memory while the kernel refuses some of the calls behind that. mlockall and malloc may
 * fail, but blocks keep their contents, and the heap grows again once it is unlocked. */
#include "../correct/case.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

enum { BLOCKS = 4000, BLOCK_BYTES = 8000, CANNOT_SET_UP = 77 };

static char *blocks[BLOCKS];

static void fill_gaps(void)
{
    for (int i = 0; i < BLOCKS; i++) {
        if (!blocks[i] && (blocks[i] = opaque(malloc(BLOCK_BYTES))))
            memset(blocks[i], (char)i, BLOCK_BYTES);
        CHECK(blocks[i] || errno == ENOMEM);
    }
}

int main(void)
{
    if (geteuid())
        return fputs("only root can lock this much\n", stderr), CANNOT_SET_UP;
    CHECK(!mlockall(MCL_CURRENT | MCL_FUTURE) || errno == ENOMEM);
    fill_gaps();
    int unlocked = !munlockall();
    CHECK(unlocked || errno == ENOMEM);
    fill_gaps();
    for (int i = 0; i < BLOCKS; i++) {
        CHECK(blocks[i] || !unlocked);
        CHECK(!blocks[i] || (blocks[i][0] == (char)i && blocks[i][BLOCK_BYTES - 1] == (char)i));
        free(blocks[i]);
    }
}
