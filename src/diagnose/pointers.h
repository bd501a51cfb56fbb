/* Acts on each dangling pointer that an audit finds: revokes it, records it, or both.
 *
 * Revoking subtracts one constant from a pointer, which moves it into an image of the heap's window
 * where nothing is mapped. Tags and differences survive. Audits look for pointers into the image
 * too, so a revoked pointer still holds its block, and a fault can always be traced to it. */
#ifndef MARKUS_DIAGNOSE_POINTERS_H
#define MARKUS_DIAGNOSE_POINTERS_H

#include "base/base.h"

void pointers_observe(void);

/* The address that a revoked pointer had. Any other is returned as it is. */
uintptr_t pointer_before_revocation(uintptr_t address);

#endif
