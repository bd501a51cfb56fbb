#include "locals.h"

#include <llvm/Analysis/StackSafetyAnalysis.h>
#include <llvm/IR/DebugInfo.h>

using namespace llvm;

namespace markus
{
namespace
{

// The frame of a coroutine that has yet to be split is not on any stack.
bool hasMovableFrame(const Function &function)
{
    return isChecked(function) && !isResolver(function) && !function.isPresplitCoroutine();
}

bool isMovable(const AllocaInst &local)
{
    return !local.isSwiftError() && !local.isUsedWithInAlloca() &&
           !local.getAllocatedType()->isScalableTy();
}

// The caller lays out an argument that is passed by value, so only a copy can be guarded.
MemCpyInst *copyToLocal(Argument &argument)
{
    Function &function = *argument.getParent();
    IRBuilder<> builder(&function.getEntryBlock(), function.getEntryBlock().begin());
    AllocaInst *copy = builder.CreateAlloca(argument.getParamByValType());
    copy->setAlignment(std::max(copy->getAlign(), argument.getParamAlign().valueOrOne()));
    argument.replaceAllUsesWith(copy);
    return cast<MemCpyInst>(
        builder.CreateMemCpy(copy, copy->getAlign(), &argument, argument.getParamAlign(),
                             function.getDataLayout().getTypeAllocSize(copy->getAllocatedType())));
}

} // namespace

Locals findUnsafeLocals(Module &module, ModuleAnalysisManager &analyses)
{
    SmallVector<MemCpyInst *> copies;
    for (Function &function : module)
        for (Argument &argument : function.args())
            if (hasMovableFrame(function) && argument.hasByValAttr())
                copies.push_back(copyToLocal(argument));
    analyses.invalidate(module, PreservedAnalyses::none());

    const StackSafetyGlobalInfo &safety = analyses.getResult<StackSafetyGlobalAnalysis>(module);
    Locals unsafeLocals;
    for (Function &function : make_filter_range(module, hasMovableFrame))
        for (Instruction &instruction : instructions(function))
            if (auto *local = dyn_cast<AllocaInst>(&instruction))
                if (isMovable(*local) && !safety.isSafe(*local))
                    unsafeLocals.insert(local);

    for (MemCpyInst *copy : copies) {
        auto *local = cast<AllocaInst>(copy->getRawDest());
        if (unsafeLocals.contains(local))
            continue;
        local->replaceAllUsesWith(copy->getRawSource());
        copy->eraseFromParent();
        local->eraseFromParent();
    }
    analyses.invalidate(module, PreservedAnalyses::none());
    return unsafeLocals;
}

std::optional<stack_crossing> crossingOf(const CallBase &call)
{
    const Function *callee = call.getCalledFunction();
    StringRef name = callee ? callee->getName() : "";
    if (name == "swapcontext")
        return CROSSING_SWAPCONTEXT;
    if (name == "getcontext")
        return CROSSING_GETCONTEXT;
    // The child of vfork or clone may borrow our stacks, and leave by exec.
    if (call.hasFnAttr(Attribute::ReturnsTwice) || name == "clone" ||
        call.getIntrinsicID() == Intrinsic::eh_sjlj_setjmp)
        return CROSSING_SETJMP;
    return std::nullopt;
}

CallInst *tailCallBefore(Instruction &exit)
{
    auto *call = dyn_cast_or_null<CallInst>(exit.getPrevNonDebugInstruction());
    bool isTail = call && isa<ReturnInst>(exit) && call->isTailCall() && !crossingOf(*call);
    return isTail && (call->isMustTailCall() || !call->hasByValArgument()) ? call : nullptr;
}

Instruction *placeAfter(CallBase &call)
{
    auto *invoke = dyn_cast<InvokeInst>(&call);
    return invoke ? &*SplitEdge(call.getParent(), invoke->getNormalDest())->getFirstInsertionPt()
                  : call.getNextNode();
}

Instruction *gatherFixedLocals(Function &function, ArrayRef<AllocaInst *> except)
{
    IRBuilder<> builder(function.getContext());
    BasicBlock &entry = function.getEntryBlock();
    Instruction *start = nullptr;
    for (Instruction &instruction : make_early_inc_range(entry)) {
        auto *local = dyn_cast<AllocaInst>(&instruction);
        if (local && local->isStaticAlloca() && !is_contained(except, local)) {
            if (start)
                local->moveBefore(start);
        } else if (!start) {
            // Of our own, since the others may be replaced.
            start = new BitCastInst(builder.getInt8(0), builder.getInt8Ty(), "",
                                    instruction.getIterator());
        }
    }
    return start;
}

Value *emitSizeOf(IRBuilderBase &builder, AllocaInst &local)
{
    return builder.CreateMul(
        builder.CreateZExtOrTrunc(local.getArraySize(), builder.getInt64Ty()),
        builder.getInt64(local.getDataLayout().getTypeAllocSize(local.getAllocatedType())));
}

void replaceLocal(AllocaInst *local, Value *address)
{
    at::deleteAssignmentMarkers(local);
    for (User *user : make_early_inc_range(local->users()))
        if (isa<LifetimeIntrinsic>(user))
            cast<Instruction>(user)->eraseFromParent();
    local->replaceAllUsesWith(address);
    address->takeName(local);
    local->eraseFromParent();
}

void moveTo(IRBuilderBase &builder, Instruction *before)
{
    builder.SetInsertPoint(before);
    if (DISubprogram *scope = before->getFunction()->getSubprogram();
        scope && !before->getDebugLoc())
        builder.SetCurrentDebugLocation(DILocation::get(builder.getContext(), 0, 0, scope));
}

} // namespace markus
