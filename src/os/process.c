#include "os/process.h"

#include "base/sys.h"
#include "os/layout.h"
#include "os/pages.h"
#include "os/random.h"

#include <sys/mman.h>

static _Atomic pid_t described;
static _Atomic uint32_t *wiped_in_copies;

void process_init(void)
{
    wiped_in_copies = (void *)regions[REGION_PROCESS].start;
    sys(madvise, wiped_in_copies, page_bytes, MADV_WIPEONFORK);
    process_adopt();
}

pid_t process_id(void)
{
    return load_relaxed(&described);
}

bool process_claim_new_copy(void)
{
    return unlikely(!load_relaxed(wiped_in_copies)) && !atomic_exchange(wiped_in_copies, 1);
}

void process_adopt(void)
{
    store_relaxed(&described, sys_getpid());
    store_relaxed(wiped_in_copies, 1);
    random_forget();
}

bool process_is_borrowed(void)
{
    return sys_getpid() != process_id();
}
