// --protect=bounds. The work is planned on the module as the optimiser left it, and carried out
// once the checks of tags are in, which need locals and globals to look like themselves.
#ifndef MARKUS_PLUGIN_BOUNDS_H
#define MARKUS_PLUGIN_BOUNDS_H

#include "common.h"

#include "accesses.h"
#include "locals.h"

namespace markus
{

// Bytes near the address of `anchor`, read before it, that show whether any of several accesses
// touches a red zone. With no probes, the runtime is always asked.
struct BoundsCheck {
    struct Member {
        int64_t offset;
        uint64_t bytes;
        bool writes;
    };
    Access anchor;
    llvm::SmallVector<int64_t, 2> probes;
    llvm::SmallVector<Member, 2> members; // to ask about if a probe finds the red zones' value
    bool afterLoad = false;               // the probes are taken from what the anchor has loaded
};

struct BoundsPlan {
    Locals unsafeLocals;
    std::vector<BoundsCheck> checks;
    std::vector<llvm::GlobalVariable *> globals;
};

BoundsPlan planBounds(llvm::Module &, llvm::ModuleAnalysisManager &, const Settings &);
void instrumentBounds(llvm::Module &, const BoundsPlan &, const Settings &);

// On AArch64 the processor checks, unless tags has the say over pointers.
bool usesRedZones(const llvm::Module &, const Settings &);

// Frames have red zones in either case.
inline bool guardsFrames(const Settings &settings)
{
    return settings.has(PROTECT(bounds)) && settings.locals == LocalsAre::guardedInFrames;
}

// bounds_frames.cpp
void guardInFrames(llvm::Module &, const Locals &);

// bounds_stacks.cpp
void moveToClassStacks(llvm::Module &, const Locals &);

// bounds_globals.cpp
std::vector<llvm::GlobalVariable *> findUnsafeGlobals(llvm::Module &);
void addRedZones(llvm::Module &, llvm::ArrayRef<llvm::GlobalVariable *>);

} // namespace markus

#endif
