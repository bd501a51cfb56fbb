// --protect=tags: a comparison of the pointer's tag with its shadow, before each access that needs
// one.
#ifndef MARKUS_PLUGIN_TAGS_H
#define MARKUS_PLUGIN_TAGS_H

#include "accesses.h"

namespace markus
{

struct TagCheck {
    Access access;

    // If not null, the check is needed only while this flag is clear, and sets it.
    llvm::AllocaInst *passed = nullptr;
};

struct TagPlan {
    llvm::Function *function;
    std::vector<TagCheck> checks;
    std::vector<llvm::AllocaInst *> flags; // to be promoted to registers afterwards
};

// Leaves out the checks that cannot fail, and adds the code that keeps the flags.
std::vector<TagPlan> planTagChecks(llvm::Module &module);

void instrumentTags(llvm::Module &module);

} // namespace markus

#endif
