// --protect=pools: keeps markus_rt_context in step with the call stack.
#ifndef MARKUS_PLUGIN_POOLS_H
#define MARKUS_PLUGIN_POOLS_H

#include "common.h"

namespace markus
{

// Before the optimiser, which would otherwise fuse two calls that look alike.
void keepCallsApart(llvm::Module &module);

void trackContexts(llvm::Module &module, llvm::ModuleAnalysisManager &analyses);

} // namespace markus

#endif
