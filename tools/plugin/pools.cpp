// Before each call that may allocate, a function sets the context word to the value that it had on
// entry, plus the call's weight. A call inside a cycle instead shifts two bits into the word's
// lowest field, which folds recursion to its last few calls. No function counts on what a callee
// left there.
//
// Allocation calls are left as they are. Each reads the word, so a program may still replace or
// wrap malloc and new, and blocks that libraries allocate get their caller's context.
#include "common.h"

#include <llvm/ADT/SCCIterator.h>
#include <llvm/Analysis/CallGraph.h>
#include <llvm/Analysis/MemoryBuiltins.h>
#include <llvm/Support/xxhash.h>

using namespace llvm;

namespace markus
{
namespace
{

constexpr unsigned foldedBits = 14, bitsPerCall = 2;
constexpr uint64_t foldedMask = (uint64_t{1} << foldedBits) - 1;

// The paper's seven scatter the nodes of a tree over thousands of pools.
cl::opt<unsigned> recursionOption("markus-recursion", cl::init(2),
                                  cl::desc("How many recursive calls a context remembers"));

Function *calleeOf(const CallBase &call)
{
    return dyn_cast<Function>(call.getCalledOperand()->stripPointerCasts());
}

bool isOrdinaryCall(const CallBase &call)
{
    return !isa<IntrinsicInst>(call) && !call.isInlineAsm();
}

// Whether control can arrive here from deep in a callee.
bool isLanding(const Instruction &instruction)
{
    const auto *call = dyn_cast<CallBase>(&instruction);
    return call && (isa<InvokeInst>(call) || call->hasFnAttr(Attribute::ReturnsTwice) ||
                    call->getIntrinsicID() == Intrinsic::eh_sjlj_setjmp);
}

// The optimiser leaves one return in a function, to which a tail call may branch.
bool isFollowedByReturn(const CallBase &call)
{
    const Instruction *next = call.getNextNonDebugInstruction();
    if (const auto *branch = dyn_cast<BranchInst>(next); branch && branch->isUnconditional())
        next = branch->getSuccessor(0)->getFirstNonPHIOrDbgOrLifetime();
    return isa<ReturnInst>(next);
}

// The wrappers that tags and bounds call have no attributes to say that they allocate nothing.
bool isCheckedStringCall(StringRef name)
{
    return name.consume_front(runtimePrefix) && !name.contains("dup") &&
           (name.starts_with("mem") || name.starts_with("str") || name == "bcmp");
}

// Tells this module from another that has functions of the same names.
uint64_t fingerprint(const Module &module)
{
    std::string text = module.getSourceFileName();
    for (const Function &function : module)
        text += (" " + function.getName() + " " + Twine(function.getInstructionCount())).str();
    return xxh3_64bits(text);
}

class ContextTracker
{
  public:
    ContextTracker(Module &subject, FunctionAnalysisManager &functionAnalyses)
        : module(subject), analyses(functionAnalyses), seed(fingerprint(subject)),
          wordType(Type::getInt64Ty(subject.getContext()))
    {
    }

    // Callees come before their callers.
    void run()
    {
        CallGraph graph(module);
        for (auto nodes = scc_begin(&graph); !nodes.isAtEnd(); ++nodes) {
            SmallSetVector<Function *, 4> cycle;
            for (CallGraphNode *node : *nodes)
                if (node->getFunction() && !node->getFunction()->isDeclaration())
                    cycle.insert(node->getFunction());
            visit(cycle);
        }
    }

  private:
    using Cycle = SmallSetVector<Function *, 4>;

    Module &module;
    FunctionAnalysisManager &analyses;
    uint64_t seed;
    Type *wordType;
    DenseSet<const Function *> neverAllocating;
    uint64_t weightedCalls = 0;
    unsigned foldedCalls = 0; // in the present cycle

    bool mayAllocate(CallBase &call)
    {
        if (!isOrdinaryCall(call) || isOwn(call))
            return false;
        const Function *callee = calleeOf(call);
        if (callee && !callee->isDeclaration() && !callee->isInterposable())
            return !neverAllocating.contains(callee);
        if (callee && isCheckedStringCall(callee->getName()))
            return false;
        // An allocator both reads and writes memory that its arguments do not point to.
        ModRefInfo effect =
            call.getMemoryEffects().getWithoutLoc(IRMemLocation::ArgMem).getModRef();
        return effect == ModRefInfo::ModRef && !onlyFrees(call);
    }

    bool onlyFrees(CallBase &call)
    {
        const auto &library = analyses.getResult<TargetLibraryAnalysis>(*call.getFunction());
        LibFunc known{};
        return getFreedOperand(&call, &library) ||
               (library.getLibFunc(call, known) && known == LibFunc_free);
    }

    SmallVector<CallBase *> allocatingCalls(Function &function)
    {
        SmallVector<CallBase *> calls;
        for (Instruction &instruction : instructions(function))
            if (auto *call = dyn_cast<CallBase>(&instruction); call && mayAllocate(*call))
                calls.push_back(call);
        return calls;
    }

    void visit(const Cycle &cycle)
    {
        neverAllocating.insert(cycle.begin(), cycle.end());
        if (all_of(cycle, [&](Function *each) { return allocatingCalls(*each).empty(); }))
            return;
        for (Function *function : cycle)
            neverAllocating.erase(function);
        foldedCalls = 0;
        for (Function *function : cycle)
            if (isInstrumented(*function) && !isResolver(*function))
                instrument(*function, cycle);
    }

    // Whether a caller might go on without setting the word again.
    static bool mustRestore(const Function &function, const Cycle &cycle)
    {
        auto callerMightNot = [&](const Use &use) {
            auto *call = dyn_cast<CallBase>(use.getUser());
            return !call || !call->isCallee(&use) || !isInstrumented(*call->getFunction()) ||
                   call->isMustTailCall() ||
                   (cycle.contains(call->getFunction()) && call->isTailCall() &&
                    isFollowedByReturn(*call));
        };
        return !function.hasLocalLinkage() || any_of(function.uses(), callerMightNot);
    }

    // A chain of tail calls through pointers is a loop, as in an interpreter.
    static bool isFolded(const CallBase &call, const Cycle &cycle)
    {
        return calleeOf(call) ? cycle.contains(calleeOf(call)) : call.isMustTailCall();
    }

    // The accesses are volatile, since the optimiser at link time believes that malloc reads
    // nothing of the program's.
    Value *address(IRBuilder<> &builder)
    {
        return builder.CreateThreadLocalAddress(runtimeThreadLocal(module, "context", wordType));
    }

    void set(IRBuilder<> &builder, Value *word)
    {
        markOwn(builder.CreateStore(word, address(builder), true));
    }

    Value *weighted(IRBuilder<> &builder, Value *entry)
    {
        const uint64_t place[] = {seed, ++weightedCalls};
        uint64_t weight = xxh3_64bits({reinterpret_cast<const uint8_t *>(place), sizeof place});
        return builder.CreateAdd(entry, builder.getInt64(weight & ~foldedMask));
    }

    // The first four calls of a cycle get different bits.
    Value *folded(IRBuilder<> &builder, Value *entry)
    {
        uint64_t bits = ++foldedCalls % (1U << bitsPerCall);
        uint64_t kept = ((uint64_t{1} << bitsPerCall * recursionOption) - 1) & foldedMask;
        Value *field = builder.CreateOr(builder.CreateShl(entry, bitsPerCall), bits);
        field = builder.CreateAnd(field, kept);
        return builder.CreateOr(builder.CreateAnd(entry, ~foldedMask), field);
    }

    Value *read(IRBuilder<> &builder)
    {
        return markOwn(builder.CreateLoad(wordType, address(builder), true, "context"));
    }

    // Whether the word may stay as this call leaves it. A tail call inside a cycle thus stays one:
    // it can leave only the folded field changed.
    static bool isLastUse(const CallBase &call, const Cycle &cycle)
    {
        if (call.isMustTailCall() || isa<UnreachableInst>(call.getParent()->getTerminator()))
            return true;
        return isFollowedByReturn(call) && ((call.isTailCall() && isFolded(call, cycle)) ||
                                            !mustRestore(*call.getFunction(), cycle));
    }

    void setBefore(CallBase &call, Value *entry, const Cycle &cycle)
    {
        IRBuilder<> builder(&call);
        set(builder, isFolded(call, cycle) ? folded(builder, entry) : weighted(builder, entry));
    }

    // Each block puts the word back after its last call, so a path without calls costs nothing.
    void instrumentBlocks(ArrayRef<CallBase *> calls, const Cycle &cycle)
    {
        while (!calls.empty()) {
            ArrayRef<CallBase *> run = calls.take_while(
                [&](const CallBase *call) { return call->getParent() == calls[0]->getParent(); });
            calls = calls.drop_front(run.size());
            bool restores = !isLastUse(*run.back(), cycle);
            IRBuilder<> builder(run.front());
            Value *entry = read(builder);
            for (CallBase *call : run)
                setBefore(*call, entry, cycle);
            builder.SetInsertPoint(run.back()->getNextNode());
            if (restores)
                set(builder, entry);
        }
    }

    // An exception or a longjmp may arrive with any word, so the one on entry is kept throughout.
    void instrumentWhole(Function &function, ArrayRef<CallBase *> calls, const Cycle &cycle)
    {
        IRBuilder<> builder(&*function.getEntryBlock().getFirstNonPHIOrDbgOrAlloca());
        Value *entry = read(builder);
        for (CallBase *call : calls)
            setBefore(*call, entry, cycle);
        if (!mustRestore(function, cycle))
            return;
        for (BasicBlock &block : function)
            if (isa<ReturnInst>(block.getTerminator()) && !block.getTerminatingMustTailCall()) {
                builder.SetInsertPoint(block.getTerminator());
                set(builder, entry);
            }
    }

    void instrument(Function &function, const Cycle &cycle)
    {
        SmallVector<CallBase *> calls = allocatingCalls(function);
        if (calls.empty())
            return;
        function.removeFnAttr(Attribute::Memory);
        if (any_of(instructions(function), isLanding))
            instrumentWhole(function, calls, cycle);
        else
            instrumentBlocks(calls, cycle);
    }
};

} // namespace

void keepCallsApart(Module &module)
{
    for (Function &function : module)
        for (Instruction &instruction : instructions(function))
            if (auto *call = dyn_cast<CallBase>(&instruction); call && isOrdinaryCall(*call))
                call->addFnAttr(Attribute::NoMerge);
}

void trackContexts(Module &module, ModuleAnalysisManager &analyses)
{
    auto &functions = analyses.getResult<FunctionAnalysisManagerModuleProxy>(module).getManager();
    ContextTracker(module, functions).run();
}

} // namespace markus
