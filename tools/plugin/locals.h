// What the two ways of guarding locals share.
#ifndef MARKUS_PLUGIN_LOCALS_H
#define MARKUS_PLUGIN_LOCALS_H

#include "common.h"

#include "format/bounds_format.h"

namespace markus
{

using Locals = llvm::SmallPtrSet<const llvm::Value *, 32>;

// Those that LLVM's stack safety analysis cannot prove safe.
Locals findUnsafeLocals(llvm::Module &, llvm::ModuleAnalysisManager &);

std::optional<stack_crossing> crossingOf(const llvm::CallBase &call);

// The call that `exit` returns straight after, if it can do without the frame.
llvm::CallInst *tailCallBefore(llvm::Instruction &exit);

// The first place after a call has returned.
llvm::Instruction *placeAfter(llvm::CallBase &call);

// Locals stay fixed only while they are in the first block. Returns what follows them.
llvm::Instruction *gatherFixedLocals(llvm::Function &function,
                                     llvm::ArrayRef<llvm::AllocaInst *> except);

llvm::Value *emitSizeOf(llvm::IRBuilderBase &builder, llvm::AllocaInst &local);

void replaceLocal(llvm::AllocaInst *local, llvm::Value *address);

// Also gives the builder a place in the source, which calls need if the function has one.
void moveTo(llvm::IRBuilderBase &builder, llvm::Instruction *before);

} // namespace markus

#endif
