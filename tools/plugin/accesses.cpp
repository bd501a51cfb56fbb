#include "accesses.h"

using namespace llvm;

namespace markus
{
namespace
{

// A copy or fill up to this length stays inline, and counts as a plain access.
constexpr uint64_t longestInlineBytes = 64;

std::optional<uint64_t> inlineLength(const MemIntrinsic &call)
{
    const auto *length = dyn_cast<ConstantInt>(call.getLength());
    bool mustInline = isa<MemCpyInlineInst, MemSetInlineInst>(call);
    if (length && (mustInline || length->getZExtValue() <= longestInlineBytes))
        return length->getZExtValue();
    return std::nullopt;
}

bool isOrdinary(const Value *address)
{
    return address->getType()->getPointerAddressSpace() == 0 && !address->isSwiftError();
}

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
            found.push_back({at, address, bytes, writes, at->isVolatile() || at->isAtomic()});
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

// Through the GOT: a lazily bound call costs a jump, and would lose registers.
FunctionCallee runtimeFunction(Module &module, const Twine &name, FunctionType *type)
{
    FunctionCallee callee = module.getOrInsertFunction((runtimePrefix + name).str(), type);
    cast<Function>(callee.getCallee())->addFnAttr(Attribute::NonLazyBind);
    return callee;
}

void redirectBlock(MemIntrinsic &call)
{
    auto *copy = dyn_cast<MemTransferInst>(&call);
    if (inlineLength(call) || !isOrdinary(call.getRawDest()) ||
        (copy && !isOrdinary(copy->getRawSource())))
        return;
    IRBuilder<> builder(&call);
    Value *second = copy ? copy->getRawSource()
                         : builder.CreateZExt(call.getArgOperand(1), builder.getInt32Ty());
    Type *pointer = builder.getPtrTy(), *size = builder.getInt64Ty();
    StringRef name = !copy ? "memset" : isa<MemMoveInst>(call) ? "memmove" : "memcpy";
    FunctionType *type = FunctionType::get(pointer, {pointer, second->getType(), size}, false);
    builder
        .CreateCall(runtimeFunction(*call.getModule(), name, type),
                    {call.getRawDest(), second, builder.CreateZExt(call.getLength(), size)})
        ->setDoesNotThrow();
    call.eraseFromParent();
}

struct CheckedCall {
    StringLiteral name, parameters; // as C spells them
};

constexpr CheckedCall checkedCalls[] = {
#define CHECKED(type, name, parameters, ...) {#name, #parameters},
#define CHECKED_VARIADIC CHECKED
#include "format/checked_calls.def"
};

// A program may have a function of its own under one of these names, such as getline or index.
bool hasShapeOf(const FunctionType &type, const CheckedCall &call)
{
    SmallVector<StringRef> parameters;
    call.parameters.split(parameters, ',');
    bool variadic = parameters.back().contains("...");
    if (variadic != type.isVarArg() || type.getNumParams() != parameters.size() - variadic)
        return false;
    for (unsigned i = 0; i < type.getNumParams(); i++)
        if (type.getParamType(i)->isPointerTy() !=
            (parameters[i].contains('*') || parameters[i].contains("va_list")))
            return false;
    return true;
}

bool isInInstrumentedCode(Use &use)
{
    auto *instruction = dyn_cast<Instruction>(use.getUser());
    return !instruction || (isInstrumented(*instruction->getFunction()) && !isOwn(*instruction));
}

void redirectFunction(Function &original, const CheckedCall &call)
{
    Value *wrapper =
        runtimeFunction(*original.getParent(), call.name, original.getFunctionType()).getCallee();
    original.replaceUsesWithIf(wrapper, isInInstrumentedCode);

    // Or a later optimiser could drop a call whose result is unused.
    for (User *user : wrapper->users())
        if (auto *site = dyn_cast<CallBase>(user); site && site->getCalledOperand() == wrapper)
            site->removeFnAttr(Attribute::Memory);
}

} // namespace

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

void redirectLibraryCalls(Module &module, ModuleAnalysisManager &, const Settings &)
{
    for (Function &function : module)
        if (isInstrumented(function))
            for (Instruction &instruction : make_early_inc_range(instructions(function)))
                if (auto *block = dyn_cast<MemIntrinsic>(&instruction); block && !isOwn(*block))
                    redirectBlock(*block);

    for (const CheckedCall &call : checkedCalls) {
        Function *original = module.getFunction(call.name);
        if (original && original->isDeclarationForLinker() && original->hasDefaultVisibility() &&
            !original->hasExternalWeakLinkage() && hasShapeOf(*original->getFunctionType(), call))
            redirectFunction(*original, call);
    }
}

} // namespace markus
