// Where a function touches memory by itself.
#ifndef MARKUS_PLUGIN_ACCESSES_H
#define MARKUS_PLUGIN_ACCESSES_H

#include "common.h"

#include <vector>

namespace markus
{

struct Access {
    llvm::Instruction *instruction; // a check goes before it
    llvm::Value *address;
    uint64_t bytes;
    bool writes;
};

// In the order of the instructions. A masked vector access gives one for each lane, and gains the
// code that works out the lane's address, which is a harmless one if the lane is off.
std::vector<Access> findAccesses(llvm::Function &function);

// Calls markus_rt_check, which keeps the general registers.
void emitCheckCall(llvm::IRBuilderBase &builder, llvm::Value *address, uint64_t bytes, bool writes);

// A short copy or fill stays inline, and counts as a plain access. This is its length.
std::optional<uint64_t> inlineLength(const llvm::MemIntrinsic &call);

inline bool isOrdinary(const llvm::Value *address)
{
    return address->getType()->getPointerAddressSpace() == 0 && !address->isSwiftError();
}

} // namespace markus

#endif
