// Where a function touches memory, by itself or through the C library.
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
    bool ordered; // volatile or atomic
};

// In the order of the instructions. A masked vector access gives one for each lane, and gains the
// code that works out the lane's address, which is a harmless one if the lane is off.
std::vector<Access> findAccesses(llvm::Function &function);

// Calls markus_rt_check, which keeps the general registers.
void emitCheckCall(llvm::IRBuilderBase &builder, llvm::Value *address, uint64_t bytes, bool writes);

// Sends the calls in checked_calls.def, and the copies that are too long for findAccesses, to the
// runtime's wrappers.
void redirectLibraryCalls(llvm::Module &module, llvm::ModuleAnalysisManager &, const Settings &);

} // namespace markus

#endif
