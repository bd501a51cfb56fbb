#include "accesses.h"

using namespace llvm;

namespace markus
{
namespace
{

class Finder
{
  public:
    std::vector<Access> found;

    void visit(Instruction &instruction)
    {
        at = &instruction;
        if (auto *load = dyn_cast<LoadInst>(at))
            add(load->getPointerOperand(), load->getType(), false);
        else if (auto *store = dyn_cast<StoreInst>(at))
            add(store->getPointerOperand(), store->getValueOperand()->getType(), true);
        else if (auto *update = dyn_cast<AtomicRMWInst>(at))
            add(update->getPointerOperand(), update->getType(), true);
        else if (auto *exchange = dyn_cast<AtomicCmpXchgInst>(at))
            add(exchange->getPointerOperand(), exchange->getNewValOperand()->getType(), true);
        else if (auto *block = dyn_cast<MemIntrinsic>(at))
            visitBlock(*block);
        else if (auto *intrinsic = dyn_cast<IntrinsicInst>(at))
            visitMasked(*intrinsic);
        else if (auto *call = dyn_cast<CallBase>(at))
            for (unsigned i = 0; i < call->arg_size(); i++)
                if (call->isByValArgument(i))
                    add(call->getArgOperand(i), call->getParamByValType(i), false);
    }

  private:
    Instruction *at = nullptr;

    void add(Value *address, uint64_t bytes, bool writes)
    {
        if (bytes && isOrdinary(address))
            found.push_back({at, address, bytes, writes});
    }

    void add(Value *address, Type *type, bool writes)
    {
        add(address, at->getDataLayout().getTypeStoreSize(type).getKnownMinValue(), writes);
    }

    void visitBlock(MemIntrinsic &call)
    {
        uint64_t bytes = inlineLength(call).value_or(0);
        if (auto *copy = dyn_cast<MemTransferInst>(&call))
            add(copy->getRawSource(), bytes, false);
        add(call.getRawDest(), bytes, true);
    }

    void visitMasked(IntrinsicInst &call)
    {
        auto operand = [&](unsigned i) { return call.getArgOperand(i); };
        switch (call.getIntrinsicID()) {
        case Intrinsic::masked_load:
        case Intrinsic::masked_gather:
            return addLanes(operand(0), call.getType(), operand(2), false, false);
        case Intrinsic::masked_store:
        case Intrinsic::masked_scatter:
            return addLanes(operand(1), operand(0)->getType(), operand(3), true, false);
        case Intrinsic::masked_expandload:
            return addLanes(operand(0), call.getType(), operand(1), false, true);
        case Intrinsic::masked_compressstore:
            return addLanes(operand(1), operand(0)->getType(), operand(2), true, true);
        default:
            return;
        }
    }

    // With `packed`, the lanes that are on lie side by side.
    void addLanes(Value *where, Type *type, Value *mask, bool writes, bool packed)
    {
        auto *vector = dyn_cast<FixedVectorType>(type);
        if (!vector || !isOrdinary(where))
            return;
        IRBuilder<> builder(at);
        Value *index = builder.getInt64(0);
        for (uint64_t lane = 0; lane < vector->getNumElements(); lane++) {
            Value *on = builder.CreateExtractElement(mask, lane);
            Value *address = where->getType()->isVectorTy()
                                 ? builder.CreateExtractElement(where, lane)
                                 : builder.CreateGEP(vector->getElementType(), where, index);
            add(builder.CreateSelect(on, address, harmlessAddress()), vector->getElementType(),
                writes);
            index = builder.CreateAdd(index, packed ? builder.CreateZExt(on, index->getType())
                                                    : builder.getInt64(1));
        }
    }

    Constant *harmlessAddress()
    {
        Module &module = *at->getModule();
        Type *type = Type::getInt128Ty(module.getContext());
        constexpr StringLiteral name = "markus.unused_lane";
        return module.getOrInsertGlobal(name, type, [&] {
            return new GlobalVariable(module, type, true, GlobalValue::PrivateLinkage,
                                      Constant::getNullValue(type), name);
        });
    }
};

} // namespace

std::optional<uint64_t> inlineLength(const MemIntrinsic &call)
{
    constexpr uint64_t longestInlineBytes = 64;
    const auto *length = dyn_cast<ConstantInt>(call.getLength());
    bool mustInline = isa<MemCpyInlineInst, MemSetInlineInst>(call);
    if (length && (mustInline || length->getZExtValue() <= longestInlineBytes))
        return length->getZExtValue();
    return std::nullopt;
}

std::vector<Access> findAccesses(Function &function)
{
    Finder finder;
    for (Instruction &instruction : instructions(function))
        if (!isOwn(instruction))
            finder.visit(instruction);
    return std::move(finder.found);
}

void emitCheckCall(IRBuilderBase &builder, Value *address, uint64_t bytes, bool writes)
{
    FunctionType *type =
        FunctionType::get(builder.getVoidTy(),
                          {builder.getPtrTy(), builder.getInt64Ty(), builder.getInt32Ty()}, false);
    FunctionCallee check = runtimeFunction(*builder.GetInsertBlock()->getModule(), "check", type);
    cast<Function>(check.getCallee())->setCallingConv(CallingConv::PreserveMost);
    CallInst *call = markOwn(
        builder.CreateCall(check, {address, builder.getInt64(bytes), builder.getInt32(writes)}));
    call->setCallingConv(CallingConv::PreserveMost);
    call->setDoesNotThrow();
}

} // namespace markus
