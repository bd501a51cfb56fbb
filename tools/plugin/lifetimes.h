// What the IR says about the lives of heap blocks.
#ifndef MARKUS_PLUGIN_LIFETIMES_H
#define MARKUS_PLUGIN_LIFETIMES_H

#include "common.h"

#include <vector>

namespace markus
{

// The pointer that an address was worked out from. Both belong to one block, or to none.
llvm::Value *objectOf(llvm::Value *address);

// Locals, globals, thread-local variables, tables of virtual functions and the like.
bool isOutsideHeap(const llvm::Value *object);

bool isFreshBlock(const llvm::Value *object);

// The functions with bodies. Each comes after those that it calls, except in a recursion.
std::vector<llvm::Function *> calleesFirst(llvm::Module &module);

// A barrier is an instruction after which a block that was live may be known to be freed: it frees,
// or it hears from another thread.
class Barriers
{
  public:
    // Looks into these functions. A call of any other is judged by its attributes.
    explicit Barriers(llvm::ArrayRef<llvm::Function *> calleesFirst);

    bool contain(const llvm::Instruction &instruction) const;

  private:
    llvm::SmallPtrSet<const llvm::Function *, 32> harmless;

    bool returnsAfterOne(const llvm::Function &function) const;
};

} // namespace markus

#endif
