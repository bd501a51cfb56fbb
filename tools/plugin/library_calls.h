// Where a function touches memory through the C library.
#ifndef MARKUS_PLUGIN_LIBRARY_CALLS_H
#define MARKUS_PLUGIN_LIBRARY_CALLS_H

#include "common.h"

namespace markus
{

// Sends the calls in checked_calls.def, and the copies that are too long for findAccesses, to the
// wrappers that the driver links.
void checkLibraryCalls(llvm::Module &module);

} // namespace markus

#endif
