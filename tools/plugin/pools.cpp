// A function reads the context word on entry, and sets it before each call that may allocate: to
// that value plus the call's weight. It never counts on what a callee left there, so longjmp and
// exceptions need nothing. A call inside a cycle instead shifts two bits into the word's lowest
// field, which folds recursion to its last few calls.
//
// Allocation calls are left as they are. Each reads the word, so a program may still replace or
// wrap malloc and new, and blocks that libraries allocate get their caller's context.
#include "pools.h"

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

    // The loader calls those before thread-local variables work.
    static bool isResolver(const Function &function)
    {
        return any_of(function.users(), [](const User *user) { return isa<GlobalIFunc>(user); });
    }

    // Whether a caller might go on without setting the word again.
    static bool mustRestore(const Function &function)
    {
        return !function.hasLocalLinkage() || any_of(function.uses(), [](const Use &use) {
            const auto *call = dyn_cast<CallBase>(use.getUser());
            return !call || !call->isCallee(&use) || !isInstrumented(*call->getFunction());
        });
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

    Value *weighted(IRBuilder<> &builder, Value *entry, const Function &caller, size_t place) const
    {
        uint64_t weight =
            xxh3_64bits((Twine(seed) + " " + caller.getName() + " " + Twine(place)).str());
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

    // A tail call inside a cycle stays one: it can leave only the folded field changed.
    static bool endsInKeptTailCall(const ReturnInst &exit, const Cycle &cycle)
    {
        const auto *call = dyn_cast_or_null<CallInst>(exit.getPrevNonDebugInstruction());
        return exit.getParent()->getTerminatingMustTailCall() ||
               (call && call->isTailCall() && isFolded(*call, cycle));
    }

    void instrument(Function &function, const Cycle &cycle)
    {
        SmallVector<CallBase *> calls = allocatingCalls(function);
        if (calls.empty())
            return;
        function.removeFnAttr(Attribute::Memory);
        IRBuilder<> builder(&*function.getEntryBlock().getFirstNonPHIOrDbgOrAlloca());
        Value *entry = markOwn(builder.CreateLoad(wordType, address(builder), true, "context"));
        for (auto [place, call] : enumerate(calls)) {
            builder.SetInsertPoint(call);
            set(builder, isFolded(*call, cycle) ? folded(builder, entry)
                                                : weighted(builder, entry, function, place));
        }
        if (!mustRestore(function))
            return;
        for (BasicBlock &block : function) {
            auto *exit = dyn_cast<ReturnInst>(block.getTerminator());
            if (exit && !endsInKeptTailCall(*exit, cycle)) {
                builder.SetInsertPoint(exit);
                set(builder, entry);
            }
        }
    }
};

} // namespace

void keepCallsApart(Module &module, const Settings &)
{
    for (Function &function : module)
        for (Instruction &instruction : instructions(function))
            if (auto *call = dyn_cast<CallBase>(&instruction); call && isOrdinaryCall(*call))
                call->addFnAttr(Attribute::NoMerge);
}

void trackContexts(Module &module, ModuleAnalysisManager &analyses, const Settings &)
{
    auto &functions = analyses.getResult<FunctionAnalysisManagerModuleProxy>(module).getManager();
    ContextTracker(module, functions).run();
}

} // namespace markus
