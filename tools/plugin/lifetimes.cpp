#include "lifetimes.h"

using namespace llvm;

namespace markus
{
namespace
{

StringRef libraryFunctionOf(const Value *value)
{
    const auto *call = dyn_cast<CallBase>(value);
    const Function *callee = call ? call->getCalledFunction() : nullptr;
    return callee && callee->isDeclaration() ? callee->getName() : "";
}

bool onlyAllocates(const Value *value)
{
    return is_contained({"malloc", "calloc", "aligned_alloc"}, libraryFunctionOf(value));
}

bool isRootOutsideHeap(const Value *root)
{
    if (const auto *argument = dyn_cast<Argument>(root))
        return argument->hasByValAttr();
    if (const auto *load = dyn_cast<LoadInst>(root)) {
        const MDNode *type = load->getMetadata(LLVMContext::MD_tbaa);
        return (type && type->isTBAAVtableAccess()) ||
               libraryFunctionOf(load->getPointerOperand()).starts_with("__ctype_");
    }
    StringRef function = libraryFunctionOf(root);
    return isa<AllocaInst, Constant>(root) || function == "__errno_location" ||
           function.starts_with("__ctype_") || function.starts_with("llvm.threadlocal.address");
}

std::vector<Function *> calleesOf(Function &function)
{
    std::vector<Function *> callees;
    for (Instruction &instruction : instructions(function))
        if (auto *call = dyn_cast<CallBase>(&instruction); call && call->getCalledFunction())
            callees.push_back(call->getCalledFunction());
    return callees;
}

} // namespace

Value *objectOf(Value *address)
{
    // Code that cannot be reached may hold a circle.
    constexpr int mostSteps = 64;
    for (int step = 0; step < mostSteps && isa<GetElementPtrInst>(address); step++)
        address = cast<GetElementPtrInst>(address)->getPointerOperand();
    return address;
}

bool isOutsideHeap(const Value *object)
{
    SmallVector<const Value *> roots;
    getUnderlyingObjects(object, roots);
    return all_of(roots, isRootOutsideHeap);
}

bool isFreshBlock(const Value *object)
{
    return onlyAllocates(object) ||
           is_contained({"realloc", "strdup", "_Znwm", "_Znam"}, libraryFunctionOf(object));
}

std::vector<Function *> calleesFirst(Module &module)
{
    std::vector<Function *> order;
    SmallPtrSet<Function *, 32> seen;
    std::vector<std::pair<Function *, std::vector<Function *>>> path;
    auto enter = [&](Function *function) {
        if (!function->isDeclaration() && seen.insert(function).second)
            path.emplace_back(function, calleesOf(*function));
    };
    for (Function &root : module)
        for (enter(&root); !path.empty();) {
            auto &[function, callees] = path.back();
            if (callees.empty()) {
                order.push_back(function);
                path.pop_back();
                continue;
            }
            Function *callee = callees.back();
            callees.pop_back();
            enter(callee);
        }
    return order;
}

Barriers::Barriers(ArrayRef<Function *> calleesFirst)
{
    for (const Function *function : calleesFirst)
        if (!function->isInterposable())
            harmless.insert(function);
    for (bool changed = true; changed;) {
        changed = false;
        for (const Function *function : calleesFirst)
            if (harmless.contains(function) && returnsAfterOne(*function))
                changed = harmless.erase(function);
    }
}

// What happens on the way to a throw, a longjmp or an exit does not count: the invoke or the setjmp
// at the other end is a barrier.
bool Barriers::returnsAfterOne(const Function &function) const
{
    SmallVector<const BasicBlock *> work;
    for (const BasicBlock &block : function)
        if (isa<ReturnInst>(block.getTerminator()))
            work.push_back(&block);
    SmallPtrSet<const BasicBlock *, 32> seen(work.begin(), work.end());
    while (!work.empty()) {
        const BasicBlock *block = work.pop_back_val();
        if (any_of(*block, [&](const Instruction &each) { return contain(each); }))
            return true;
        for (const BasicBlock *earlier : predecessors(block))
            if (seen.insert(earlier).second)
                work.push_back(earlier);
    }
    return false;
}

bool Barriers::contain(const Instruction &instruction) const
{
    const auto *call = dyn_cast<CallBase>(&instruction);
    if (!call) // programs do wait on volatile flags
        return !isa<StoreInst>(instruction) && (instruction.isAtomic() || instruction.isVolatile());
    if (!isa<CallInst>(call) || call->hasFnAttr(Attribute::ReturnsTwice))
        return true;
    if (call->isInlineAsm())
        return !call->doesNotAccessMemory();
    if (harmless.contains(call->getCalledFunction()) || onlyAllocates(call) || isOwn(*call) ||
        call->onlyReadsMemory())
        return false;
    return !call->hasFnAttr(Attribute::NoFree) ||
           !(call->hasFnAttr(Attribute::NoSync) || call->onlyAccessesArgMemory() ||
             call->onlyWritesMemory());
}

} // namespace markus
