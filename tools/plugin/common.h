// What the passes share, and those that need no header of their own. plugin.cpp runs them in order.
#ifndef MARKUS_PLUGIN_COMMON_H
#define MARKUS_PLUGIN_COMMON_H

#include "llvm_headers.h"

#include "exemptions.h"
#include "format/protections.h"

namespace markus
{

// Where bounds keeps the locals that it cannot prove safe.
enum class LocalsAre { guardedInFrames, onClassStacks, unguarded };

struct Settings {
    unsigned protections; // of PROTECT(name)
    LocalsAre locals;

    bool has(unsigned any) const
    {
        return (protections & any) != 0;
    }
};

// Every name of the runtime begins with this.
inline constexpr llvm::StringLiteral runtimePrefix = "markus_rt_";

// Whether this module emits the function's body, and the programmer has not exempted it.
inline bool isInstrumented(const llvm::Function &function)
{
    return !function.isDeclarationForLinker() && !function.hasFnAttribute(llvm::Attribute::Naked) &&
           !function.hasFnAttribute(llvm::Attribute::DisableSanitizerInstrumentation);
}

// Whether tags and bounds apply to it. Pools report nothing, so they need no such exemption.
inline bool isChecked(const llvm::Function &function)
{
    return isInstrumented(function) && !function.hasFnAttribute(uncheckedAttribute);
}

// An ifunc's resolver runs before the loader has set up thread-local storage or calls to us.
inline bool isResolver(const llvm::Function &function)
{
    return any_of(function.users(),
                  [](const llvm::User *user) { return llvm::isa<llvm::GlobalIFunc>(user); });
}

// Marks an access that a pass has made, which the passes after it leave alone.
template <typename Access> Access *markOwn(Access *access)
{
    access->setNoSanitizeMetadata();
    return access;
}

inline bool isOwn(const llvm::Instruction &instruction)
{
    return instruction.hasMetadata(llvm::LLVMContext::MD_nosanitize);
}

// Declares markus_rt_NAME, a function of the library. It is called through the GOT: a lazily bound
// call costs a jump, and would lose registers.
inline llvm::FunctionCallee runtimeFunction(llvm::Module &module, const llvm::Twine &name,
                                            llvm::FunctionType *type)
{
    llvm::FunctionCallee callee = module.getOrInsertFunction((runtimePrefix + name).str(), type);
    llvm::cast<llvm::Function>(callee.getCallee())->addFnAttr(llvm::Attribute::NonLazyBind);
    return callee;
}

inline llvm::CallInst *callRuntime(llvm::IRBuilderBase &builder, llvm::StringRef name,
                                   llvm::Type *result, llvm::ArrayRef<llvm::Value *> arguments)
{
    llvm::SmallVector<llvm::Type *> types;
    for (const llvm::Value *argument : arguments)
        types.push_back(argument->getType());
    llvm::CallInst *call =
        builder.CreateCall(runtimeFunction(*builder.GetInsertBlock()->getModule(), name,
                                           llvm::FunctionType::get(result, types, false)),
                           arguments);
    call->setDoesNotThrow();
    return call;
}

// Declares markus_rt_NAME, an initial-exec thread-local variable.
inline llvm::GlobalVariable *runtimeThreadLocal(llvm::Module &module, llvm::StringRef name,
                                                llvm::Type *type)
{
    auto *variable = llvm::cast<llvm::GlobalVariable>(
        module.getOrInsertGlobal((runtimePrefix + name).str(), type));
    variable->setThreadLocalMode(llvm::GlobalValue::InitialExecTLSModel);
    return variable;
}

// pools.cpp, for --protect=pools: keeps markus_rt_context in step with the call stack. The first
// runs before the optimiser, which would otherwise fuse two calls that look alike.
void keepCallsApart(llvm::Module &module);
void trackContexts(llvm::Module &module, llvm::ModuleAnalysisManager &analyses);

// library_calls.cpp: sends the calls in checked_calls.def, and the copies that are too long for
// findAccesses, to the wrappers that the driver links.
void checkLibraryCalls(llvm::Module &module);

} // namespace markus

#endif
