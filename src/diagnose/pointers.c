#include "diagnose/pointers.h"

#include "audit/observer.h"
#include "base/options.h"
#include "diagnose/dangling.h"
#include "os/faults.h"
#include "os/layout.h"

/* Guarded by LOCK_AUDIT. */
static scan_kernel *plain_kernel;
static void (*strike)(uintptr_t address, uintptr_t holder);
static bool marking_quarantine;

uintptr_t pointer_before_revocation(uintptr_t address)
{
    uintptr_t original = address + layout_window_bytes();
    return option(revoke) && layout_overlaps_blocks(original, 1) ? original : address;
}

static void revoke_word(void *holder)
{
    *(volatile scanned_word *)holder -= layout_window_bytes();
}

static void on_pointer(uintptr_t address, uintptr_t holder)
{
    strike(address, holder);
    if (!marking_quarantine)
        return;
    dangling_note(address, holder);

    /* Read-only memory faults, and stays as it is. A kernel reads each word once, but may be run
     * over it again after a fault, and must then find it revoked. */
    uintptr_t fault;
    if (option(revoke) && (*(const scanned_word *)holder & ADDRESS_MASK) == address)
        faults_try(revoke_word, (void *)holder, &fault);
}

static void on_revoked_pointer(uintptr_t address, uintptr_t holder)
{
    strike(address + layout_window_bytes(), holder);
    if (marking_quarantine)
        dangling_note(address + layout_window_bytes(), holder);
}

static bool observing_kernel(const struct shadow *shadow, const scanned_word *words, size_t count,
                             uintptr_t holder)
{
    struct shadow ours = *shadow, image = *shadow;
    strike = shadow->hit;
    ours.hit = on_pointer;
    image.hit = on_revoked_pointer;
    image.origin -= layout_window_bytes();
    bool any_revoked = option(revoke) && plain_kernel(&image, words, count, holder);
    return plain_kernel(&ours, words, count, holder) || any_revoked;
}

static scan_kernel *wrap_kernel(scan_kernel *chosen)
{
    plain_kernel = chosen;
    return observing_kernel;
}

static void marking_begins(void)
{
    marking_quarantine = true;
}

static void marking_ends(bool finished)
{
    marking_quarantine = false;
    dangling_audit_ends(finished);
}

void pointers_observe(void)
{
    observer.wrap_kernel = wrap_kernel;
    observer.marking_begins = marking_begins;
    observer.marking_ends = marking_ends;
}
