// Moves the locals that cannot be proved safe to the class stacks of runtime/class_stacks.h.
#include "bounds.h"

#include "format/bounds_format.h"

#include <llvm/IR/DIBuilder.h>
#include <llvm/Transforms/Utils/Local.h>

#include <map>

using namespace llvm;

namespace markus
{
namespace
{

class Frame
{
  public:
    Frame(Function &of, const Locals &unsafeLocals)
        : function(of), module(*of.getParent()), builder(of.getContext()),
          strideIsFixed(!Triple(module.getTargetTriple()).isAArch64())
    {
        for (Instruction &instruction : instructions(function)) {
            auto *call = dyn_cast<CallBase>(&instruction);
            if (unsafeLocals.contains(&instruction))
                classify(cast<AllocaInst>(instruction));
            else if (call && crossingOf(*call) && !call->isMustTailCall())
                crossings.push_back(call);
            else if (call && call->getIntrinsicID() == Intrinsic::stackrestore)
                scopeEnds.push_back(call);
        }
    }

    void rewrite()
    {
        if (!stacks.empty() || !variable.empty()) {
            // Whoever inlines or merges this later must know that it touches the tops.
            function.removeFnAttr(Attribute::Memory);
            std::vector<Instruction *> exits = findExits();
            Instruction *start = gatherFixedLocals(function, variable);
            if (!stacks.empty())
                takeSlots(start);
            if (!variable.empty())
                borrowSlots(start);
            for (Instruction *exit : exits)
                giveBack(exit);
        }
        for (CallBase *call : crossings)
            bookmark(*call);
    }

  private:
    struct Stack {
        SmallVector<AllocaInst *> locals;
        Value *topPlace = nullptr, *top = nullptr;
    };

    Function &function;
    Module &module;
    IRBuilder<> builder;
    const bool strideIsFixed;
    std::map<unsigned, Stack> stacks;
    SmallVector<AllocaInst *> variable;
    SmallVector<CallBase *> crossings, scopeEnds;
    AllocaInst *newestLoan = nullptr;

    uint64_t sizeOf(const AllocaInst &local) const
    {
        return *local.getAllocationSize(module.getDataLayout());
    }

    void classify(AllocaInst &local)
    {
        unsigned index = STACK_CLASSES;
        if (local.isStaticAlloca() && local.getAlign() <= STACK_BEST_ALIGNMENT)
            index =
                stack_class_for(alignTo(std::max<uint64_t>(sizeOf(local), 1), local.getAlign()));
        if (index < STACK_CLASSES && stacks[index].locals.size() < STACK_MOST_ROOM)
            stacks[index].locals.push_back(&local);
        else
            variable.push_back(&local);
    }

    AllocaInst *addLocal(uint64_t bytes)
    {
        return new AllocaInst(ArrayType::get(builder.getInt8Ty(), bytes), 0, nullptr,
                              Align(alignof(uint64_t)), "", function.getEntryBlock().begin());
    }

    Value *field(Value *base, size_t offset)
    {
        return builder.CreatePtrAdd(base, builder.getInt64(offset));
    }

    Value *loadWord(Value *place)
    {
        return markOwn(builder.CreateLoad(builder.getInt64Ty(), place));
    }

    // Volatile, since a signal handler may look at any time.
    void setTop(const Stack &stack, Value *top)
    {
        markOwn(builder.CreateStore(top, stack.topPlace, true));
    }

    Constant *anyPersonality()
    {
        for (Function &other : module)
            if (other.hasPersonalityFn())
                return other.getPersonalityFn();
        auto *type = FunctionType::get(builder.getInt32Ty(), true);
        return cast<Constant>(module.getOrInsertFunction("__gcc_personality_v0", type).getCallee());
    }

    // Makes every exception that passes through the frame stop at a `resume`.
    std::vector<Instruction *> findExits()
    {
        std::vector<Instruction *> exits;
        SmallPtrSet<const Instruction *, 8> afterExit;
        for (BasicBlock &block : function) {
            if (block.isLandingPad())
                block.getLandingPadInst()->setCleanup(true);
            Instruction *last = block.getTerminator();
            if (!isa<ReturnInst, ResumeInst>(last))
                continue;
            CallInst *tail = tailCallBefore(*last);
            exits.push_back(tail ? tail : last);
            afterExit.insert(tail);
        }
        SmallVector<CallInst *> throwing;
        for (Instruction &instruction : instructions(function))
            if (auto *call = dyn_cast<CallInst>(&instruction))
                if (!function.doesNotThrow() && !call->doesNotThrow() && !call->isInlineAsm() &&
                    !isa<IntrinsicInst>(call) && !afterExit.contains(call) && !crossingOf(*call))
                    throwing.push_back(call);
        if (throwing.empty())
            return exits;

        if (!function.hasPersonalityFn())
            function.setPersonalityFn(anyPersonality());
        BasicBlock *cleanup = BasicBlock::Create(builder.getContext(), "unwind", &function);
        builder.SetInsertPoint(cleanup);
        LandingPadInst *pad =
            builder.CreateLandingPad(StructType::get(builder.getPtrTy(), builder.getInt32Ty()), 0);
        pad->setCleanup(true);
        exits.push_back(builder.CreateResume(pad));
        for (CallInst *call : throwing)
            changeToInvokeAndSplitBasicBlock(call, cleanup);
        return exits;
    }

    void replace(AllocaInst *local, Value *address)
    {
        // Unoptimised code keeps no value in one place for long, so the debugger is told of a copy.
        if (function.hasOptNone() && function.getSubprogram()) {
            AllocaInst *copy = addLocal(sizeof(void *));
            markOwn(builder.CreateStore(address, copy));
            DIBuilder debugInfo(module);
            replaceDbgDeclare(local, copy, debugInfo, DIExpression::DerefBefore, 0);
        }
        replaceLocal(local, address);
    }

    void takeSlots(Instruction *start)
    {
        LLVMContext &context = builder.getContext();
        BasicBlock *retry = start->getParent()->splitBasicBlock(start, "take_slots");
        moveTo(builder, start);
        Value *tops = markOwn(builder.CreateLoad(
            builder.getPtrTy(), builder.CreateThreadLocalAddress(
                                    runtimeThreadLocal(module, "stack_tops", builder.getPtrTy()))));
        auto growIf = [&](Value *lacking, unsigned index) {
            Instruction *grown = SplitBlockAndInsertIfThen(
                lacking, start, false, MDBuilder(context).createUnlikelyBranchWeights());
            grown->setSuccessor(0, retry);
            moveTo(builder, grown);
            callRuntime(builder, "stack_grow", builder.getVoidTy(),
                        {builder.getInt32(index), builder.getInt32(stacks[index].locals.size())});
            moveTo(builder, start);
        };
        growIf(builder.CreateIsNull(tops), stacks.begin()->first);
        for (auto &[index, stack] : stacks) {
            stack.topPlace = field(tops, offsetof(stack_tops, tops) + index * sizeof(uint64_t));
            stack.top = loadWord(stack.topPlace);
            Value *room = builder.CreateTrunc(stack.top, builder.getIntNTy(STACK_ROOM_BITS));
            growIf(
                builder.CreateICmpULT(room, builder.getIntN(STACK_ROOM_BITS, stack.locals.size())),
                index);
        }
        for (auto &[index, stack] : stacks)
            place(stack, stack_class_capacity(index), tops);
    }

    // Each local ends where its slot does, since overflows are commoner than underflows. On AArch64
    // the runtime chooses between red zones and MTE.
    void place(const Stack &stack, uint64_t capacity, Value *tops)
    {
        Value *gap = strideIsFixed ? builder.getInt64(RED_ZONE_BYTES)
                                   : loadWord(field(tops, offsetof(stack_tops, gap_bytes)));
        Value *tagMask =
            strideIsFixed ? nullptr : loadWord(field(tops, offsetof(stack_tops, tag_mask)));
        Value *stride = builder.CreateAdd(gap, builder.getInt64(capacity));
        auto times = [&](Value *value, size_t count) {
            return builder.CreateMul(value, builder.getInt64(count));
        };
        Value *step =
            builder.CreateSub(builder.CreateShl(stride, STACK_ROOM_BITS), builder.getInt64(1));
        setTop(stack, builder.CreateAdd(stack.top, times(step, stack.locals.size())));

        Value *first = builder.CreateIntToPtr(builder.CreateLShr(stack.top, STACK_ROOM_BITS),
                                              builder.getPtrTy());
        for (auto [slot, local] : enumerate(stack.locals)) {
            uint64_t lead = alignDown(capacity - sizeOf(*local), local->getAlign().value());
            Value *offset = builder.CreateAdd(times(stride, slot), builder.getInt64(lead));
            if (tagMask) {
                Value *room = builder.CreateSub(stack.top, builder.getInt64(slot));
                Value *tag = builder.CreateShl(builder.CreateAnd(room, tagMask), MTE_TAG_SHIFT);
                offset = builder.CreateAdd(offset, tag);
            }
            replace(local, builder.CreatePtrAdd(first, offset));
        }
    }

    // A loan takes the local's place on the machine's stack, so that it ends with the same scope.
    void borrowSlots(Instruction *start)
    {
        newestLoan = addLocal(sizeof(void *));
        moveTo(builder, start);
        markOwn(builder.CreateStore(Constant::getNullValue(builder.getPtrTy()), newestLoan));
        for (AllocaInst *local : variable) {
            moveTo(builder, local);
            Value *size = emitSizeOf(builder, *local);
            AllocaInst *loan =
                builder.CreateAlloca(ArrayType::get(builder.getInt8Ty(), sizeof(stack_loan)));
            loan->setAlignment(Align(alignof(stack_loan)));
            Value *alignment = builder.getInt64(local->getAlign().value());
            replace(local, callRuntime(builder, "stack_borrow", builder.getPtrTy(),
                                       {newestLoan, loan, size, alignment}));
        }
        for (CallBase *end : scopeEnds) {
            moveTo(builder, end);
            repay(builder.CreatePtrToInt(end->getArgOperand(0), builder.getInt64Ty()));
        }
    }

    void repay(Value *stackPointer)
    {
        callRuntime(builder, "stack_repay", builder.getVoidTy(), {newestLoan, stackPointer});
    }

    void giveBack(Instruction *exit)
    {
        moveTo(builder, exit);
        if (newestLoan)
            repay(builder.getInt64(UINT64_MAX));
        for (auto &[index, stack] : stacks)
            setTop(stack, stack.top);
    }

    void bookmark(CallBase &call)
    {
        AllocaInst *saved = addLocal(sizeof(stack_bookmark) + sizeof(void *));
        moveTo(builder, &call);
        callRuntime(builder, "stack_save", builder.getVoidTy(),
                    {saved, builder.getInt32(*crossingOf(call))});
        auto copyLoan = [&](Value *from, Value *to) {
            Value *loan = markOwn(builder.CreateLoad(builder.getPtrTy(), from, true));
            markOwn(builder.CreateStore(loan, to, true));
        };
        if (newestLoan)
            copyLoan(newestLoan, field(saved, sizeof(stack_bookmark)));

        moveTo(builder, placeAfter(call));
        callRuntime(builder, "stack_restore", builder.getVoidTy(), {saved});
        if (newestLoan)
            copyLoan(field(saved, sizeof(stack_bookmark)), newestLoan);
    }
};

} // namespace

void moveToClassStacks(Module &module, const Locals &unsafeLocals)
{
    // Frames are found first, since rewriting one frees addresses that the set still holds. Even an
    // exempt function may be where a longjmp lands.
    std::vector<std::unique_ptr<Frame>> frames;
    for (Function &function : module)
        if (!function.isDeclarationForLinker() && !function.hasFnAttribute(Attribute::Naked))
            frames.push_back(std::make_unique<Frame>(function, unsafeLocals));
    for (const std::unique_ptr<Frame> &frame : frames)
        frame->rewrite();
}

} // namespace markus
