#include "os/mte.h"

#include "base/report.h"
#include "base/sys.h"

#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>

bool mte_started;

#ifdef __aarch64__

enum { MTE_GRANULE_BYTES = 16 };

/* Only these functions use the instructions, and only once the processor is known to have them. */
#define WITH_MTE __attribute__((target("arch=armv8.5-a+memtag")))

const char *mte_start(void)
{
    if (!(getauxval(AT_HWCAP2) & HWCAP2_MTE))
        return "this processor or kernel has no MTE";
    if (sys(prctl, PR_SET_TAGGED_ADDR_CTRL, PR_TAGGED_ADDR_ENABLE | PR_MTE_TCF_SYNC))
        return "the kernel refuses to switch MTE on";
    mte_started = true;
    return NULL;
}

void mte_allow(struct range pages)
{
    long error =
        sys(mprotect, pages.start, pages.end - pages.start, PROT_READ | PROT_WRITE | PROT_MTE);
    if (error)
        report_once("some memory has no MTE tags: %s", report_error_name(error));
}

WITH_MTE void mte_tag(uintptr_t start, size_t size, unsigned tag)
{
    uintptr_t tagged = start | (uintptr_t)(tag % MTE_TAGS) << MTE_TAG_SHIFT;
    for (uintptr_t at = tagged; at < tagged + size; at += MTE_GRANULE_BYTES)
        __asm__ volatile("stg %0, [%0]" : : "r"(at) : "memory");
}

WITH_MTE bool mte_override_slow(bool unchecked)
{
    uint64_t before;
    __asm__ volatile("mrs %0, tco" : "=r"(before));
    if (unchecked)
        __asm__ volatile("msr tco, #1" : : : "memory");
    else
        __asm__ volatile("msr tco, #0" : : : "memory");
    return before;
}

WITH_MTE uintptr_t mte_matching(uintptr_t address)
{
    __asm__ volatile("ldg %0, [%0]" : "+r"(address) : : "memory");
    return address;
}

#else

const char *mte_start(void)
{
    return "only AArch64 has MTE";
}

/* With MTE never on, these are never called. */
void mte_allow(struct range pages)
{
    (void)pages;
}

void mte_tag(uintptr_t start, size_t size, unsigned tag)
{
    (void)start, (void)size, (void)tag;
}

bool mte_override_slow(bool unchecked)
{
    return unchecked;
}

uintptr_t mte_matching(uintptr_t address)
{
    return address;
}

#endif
