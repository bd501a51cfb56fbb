// Puts red zones around the locals that cannot be proved safe, where they are: see frame_format.h.
#include "bounds.h"

#include "format/frame_format.h"

#include <llvm/IR/DIBuilder.h>
#include <llvm/IR/DebugInfo.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/Transforms/Utils/Local.h>

using namespace llvm;

namespace markus
{
namespace
{

class GuardedFrame
{
  public:
    GuardedFrame(Function &of, const Locals &unsafeLocals)
        : function(of), module(*of.getParent()), builder(of.getContext()),
          isArm(Triple(module.getTargetTriple()).isAArch64())
    {
        for (Instruction &instruction : instructions(function)) {
            auto *local = dyn_cast<AllocaInst>(&instruction);
            auto *call = dyn_cast<CallBase>(&instruction);
            if (local && unsafeLocals.contains(local))
                (local->isStaticAlloca() ? fixed : variable).push_back(local);
            else if (call && crossingOf(*call) && !call->isMustTailCall())
                crossings.push_back(call);
            else if (call && call->getIntrinsicID() == Intrinsic::stackrestore)
                scopeEnds.push_back(call);
            else if (isa<ReturnInst, ResumeInst>(instruction))
                exits.push_back(tailCallBefore(instruction) ? tailCallBefore(instruction)
                                                            : &instruction);
        }
    }

    void rewrite()
    {
        if (fixed.empty() && variable.empty())
            return;
        // The runtime knows a record by its frame, so the link must not merge two frames.
        function.removeFnAttr(Attribute::AlwaysInline);
        function.addFnAttr(Attribute::NoInline);
        function.removeFnAttr(Attribute::Memory);
        Instruction *start = gatherFixedLocals(function, {});
        moveTo(builder, start);
        placeFixedLocals();
        fillZones(RED_ZONE_VALUE);
        writeRecord();
        if (!variable.empty())
            guardVariableLocals();
        // Paint that stayed would be harmless, but would send later accesses to the slow check.
        for (Instruction *exit : exits) {
            moveTo(builder, exit);
            if (!variable.empty())
                repay(builder.getInt64(UINT64_MAX));
            store(offsetof(frame_record, seal), builder.getInt64(0));
            fillZones(0);
        }
    }

  private:
    Function &function;
    Module &module;
    IRBuilder<> builder;
    const bool isArm;
    SmallVector<AllocaInst *> fixed, variable;
    SmallVector<CallBase *> crossings, scopeEnds;
    SmallVector<Instruction *> exits;

    AllocaInst *area = nullptr;
    uint64_t recordOffset = 0;
    SmallVector<std::pair<uint64_t, uint64_t>> places; // of the fixed locals: offset and size

    Value *at(Value *base, uint64_t offset)
    {
        return offset ? builder.CreateInBoundsPtrAdd(base, builder.getInt64(offset)) : base;
    }

    Value *field(size_t offset)
    {
        return at(area, recordOffset + offset);
    }

    // Volatile, since only the runtime reads it.
    void store(size_t offset, Value *value)
    {
        markOwn(builder.CreateStore(value, field(offset), true));
    }

    void replace(AllocaInst *local, AllocaInst *holder, uint64_t offset)
    {
        DIBuilder debugInfo(module);
        replaceDbgDeclare(local, holder, debugInfo, DIExpression::ApplyOffset,
                          static_cast<int>(offset));
        replaceLocal(local, builder.CreateInBoundsPtrAdd(holder, builder.getInt64(offset)));
    }

    void placeFixedLocals()
    {
        Align alignment(FRAME_ALIGNMENT);
        uint64_t end = 0;
        for (const AllocaInst *local : fixed) {
            uint64_t offset = alignTo(end + RED_ZONE_BYTES, local->getAlign());
            places.emplace_back(offset, *local->getAllocationSize(module.getDataLayout()));
            end = offset + places.back().second;
            alignment = std::max(alignment, local->getAlign());
        }
        recordOffset = end ? alignTo(end + RED_ZONE_BYTES, FRAME_ALIGNMENT) : 0;
        auto *type = ArrayType::get(builder.getInt8Ty(), recordOffset + sizeof(frame_record));
        area = new AllocaInst(type, 0, nullptr, alignment, "guarded",
                              function.getEntryBlock().begin());
        for (auto [local, place] : zip(fixed, places))
            replace(local, area, place.first);
    }

    void fill(uint64_t from, uint64_t to, uint8_t value)
    {
        markOwn(builder.CreateMemSetInline(at(area, from), commonAlignment(area->getAlign(), from),
                                           builder.getInt8(value), builder.getInt64(to - from),
                                           true));
    }

    // Neighbours share a zone, unless alignment has put them far apart.
    void fillZones(uint8_t value)
    {
        uint64_t from = 0;
        for (auto [index, place] : enumerate(places)) {
            auto [offset, size] = place;
            if (!index || offset - from > uint64_t{2} * RED_ZONE_BYTES) {
                if (index)
                    fill(from, from + RED_ZONE_BYTES, value);
                from = offset - RED_ZONE_BYTES;
            }
            fill(from, offset, value);
            from = offset + size;
        }
        if (!places.empty())
            fill(from, from + RED_ZONE_BYTES, value);
    }

    GlobalVariable *addLayout()
    {
        std::vector<uint64_t> words = {places.size()};
        for (auto [offset, size] : places)
            words.insert(words.end(), {recordOffset - offset, size});
        Constant *contents = ConstantDataArray::get(builder.getContext(), words);
        auto *layout = new GlobalVariable(module, contents->getType(), true,
                                          GlobalValue::PrivateLinkage, contents, "markus.frame");
        layout->setUnnamedAddr(GlobalValue::UnnamedAddr::Global);
        return layout;
    }

    Value *frameEnd()
    {
        if (isArm)
            return builder.CreateIntrinsic(Intrinsic::sponentry, {builder.getPtrTy()}, {});
        Value *slot =
            builder.CreateIntrinsic(Intrinsic::addressofreturnaddress, {builder.getPtrTy()}, {});
        return builder.CreatePtrAdd(slot, builder.getInt64(sizeof(uint64_t)));
    }

    // The function's name could stand for another module's copy. As an operand, the record escapes,
    // so that no later optimiser takes the area apart.
    Value *addressOfCode()
    {
        auto *type = FunctionType::get(builder.getInt64Ty(), {builder.getPtrTy()}, false);
        CallInst *call = builder.CreateCall(
            InlineAsm::get(type, isArm ? "adr $0, ." : "leaq 0(%rip), $0", "=r,r", true),
            {field(0)});
        call->setDoesNotThrow();
        return markOwn(call);
    }

    void writeRecord()
    {
        GlobalVariable *layout = addLayout();
        store(offsetof(frame_record, layout), layout);
        store(offsetof(frame_record, frame_end), frameEnd());
        store(offsetof(frame_record, code), addressOfCode());
        store(offsetof(frame_record, newest), builder.getInt64(0));
        Value *both = builder.CreateXor(builder.CreatePtrToInt(field(0), builder.getInt64Ty()),
                                        builder.CreatePtrToInt(layout, builder.getInt64Ty()));
        store(offsetof(frame_record, seal), builder.CreateXor(both, FRAME_SEAL));
    }

    void repay(Value *stackPointer)
    {
        markOwn(callRuntime(builder, "frame_repay", builder.getVoidTy(), {field(0), stackPointer}));
    }

    void lend(AllocaInst *local)
    {
        moveTo(builder, local);
        Align alignment = std::max(local->getAlign(), Align(FRAME_ALIGNMENT));
        uint64_t lead = alignTo(RED_ZONE_BYTES, alignment);
        uint64_t extra = lead + FRAME_ALIGNMENT + RED_ZONE_BYTES + sizeof(frame_loan);
        Value *size = emitSizeOf(builder, *local);
        AllocaInst *holder = builder.CreateAlloca(builder.getInt8Ty(),
                                                  builder.CreateAdd(size, builder.getInt64(extra)));
        holder->setAlignment(alignment);
        markOwn(callRuntime(builder, "frame_lend", builder.getVoidTy(),
                            {field(0), at(holder, lead), size}));
        replace(local, holder, lead);
    }

    void guardVariableLocals()
    {
        for (AllocaInst *local : variable)
            lend(local);
        for (CallBase *end : scopeEnds) {
            moveTo(builder, end);
            repay(builder.CreatePtrToInt(end->getArgOperand(0), builder.getInt64Ty()));
        }
        // At a second return, the loans that were made since the first are gone.
        for (CallBase *call : crossings) {
            auto *saved =
                new AllocaInst(builder.getPtrTy(), 0, "", function.getEntryBlock().begin());
            moveTo(builder, call);
            Value *newest = markOwn(builder.CreateLoad(
                builder.getPtrTy(), field(offsetof(frame_record, newest)), true));
            markOwn(builder.CreateStore(newest, saved, true));
            moveTo(builder, placeAfter(*call));
            store(offsetof(frame_record, newest),
                  markOwn(builder.CreateLoad(builder.getPtrTy(), saved, true)));
        }
    }
};

} // namespace

void guardInFrames(Module &module, const Locals &unsafeLocals)
{
    // Frames are found first, since rewriting one frees addresses that the set still holds.
    std::vector<std::unique_ptr<GuardedFrame>> frames;
    for (Function &function : make_filter_range(module, isInstrumented)) {
        function.setUWTableKind(UWTableKind::Async); // the runtime follows the chain of calls
        frames.push_back(std::make_unique<GuardedFrame>(function, unsafeLocals));
    }
    for (const std::unique_ptr<GuardedFrame> &frame : frames)
        frame->rewrite();
}

} // namespace markus
