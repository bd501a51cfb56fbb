// Where a function touches memory through the C library.
#include "common.h"

#include "accesses.h"

#include <llvm/Transforms/Utils/CallPromotionUtils.h>

#include <clocale>
#include <cstdarg>
#include <sys/socket.h>

using namespace llvm;

namespace markus
{
namespace
{

// Each module has wrappers of its own.
FunctionCallee wrapperOf(Module &module, const Twine &name, FunctionType *type)
{
    FunctionCallee callee = module.getOrInsertFunction((runtimePrefix + name).str(), type);
    cast<Function>(callee.getCallee())->setVisibility(GlobalValue::HiddenVisibility);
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
        .CreateCall(wrapperOf(*call.getModule(), name, type),
                    {call.getRawDest(), second, builder.CreateZExt(call.getLength(), size)})
        ->setDoesNotThrow();
    call.eraseFromParent();
}

// A type's shape is a letter for a pointer, a floating-point number or nothing, or an integer's
// size. A va_list is passed as a pointer.
template <typename T> constexpr char shapeOf()
{
    if constexpr (std::is_integral_v<T>)
        return '0' + sizeof(T);
    return std::is_void_v<T> ? 'v' : std::is_floating_point_v<T> ? 'f' : 'p';
}

char shapeOf(const Type *type)
{
    if (type->isIntegerTy())
        return static_cast<char>('0' + type->getIntegerBitWidth() / CHAR_BIT);
    return type->isVoidTy()            ? 'v'
           : type->isFloatingPointTy() ? 'f'
           : type->isPointerTy()       ? 'p'
                                       : '?';
}

template <typename Signature> struct Shape;
template <typename Result, typename... Parameters> struct Shape<Result(Parameters...)> {
    static constexpr char text[] = {shapeOf<Result>(), shapeOf<Parameters>()..., '\0'};
};
template <typename Result, typename... Parameters> struct Shape<Result(Parameters..., ...)> {
    static constexpr char text[] = {shapeOf<Result>(), shapeOf<Parameters>()..., '.', '\0'};
};

constexpr struct CheckedCall {
    StringLiteral name;
    const char *shape;
} checkedCalls[] = {
#define NOTHING void
#define CHECKED(type, name, parameters, ...) {#name, Shape<type parameters>::text},
#define CHECKED_VARIADIC CHECKED
#include "format/checked_calls.def"
};

// A program may have a function of its own under one of these names, such as getline or index.
bool hasShapeOf(const FunctionType &type, const CheckedCall &call)
{
    std::string shape(1, shapeOf(type.getReturnType()));
    for (const Type *parameter : type.params())
        shape += shapeOf(parameter);
    return (type.isVarArg() ? shape + '.' : shape) == call.shape;
}

// Whether a wrapper's call by the same name would reach the same function.
bool isBoundByName(const Function &function)
{
    std::string directive = (".symver " + function.getName() + ",").str();
    return function.isDeclarationForLinker() && function.hasDefaultVisibility() &&
           !function.hasExternalWeakLinkage() &&
           !StringRef(function.getParent()->getModuleInlineAsm()).contains(directive);
}

// Its address must stay its own, which other modules may compare. So where this module has taken
// it, each call through a pointer of that type asks whether it is the one.
void exposeCalls(Function &original)
{
    SmallVector<CallBase *> candidates;
    for (Function &function : make_filter_range(*original.getParent(), isChecked))
        for (Instruction &instruction : instructions(function))
            if (auto *call = dyn_cast<CallBase>(&instruction))
                if (call->isIndirectCall() && call->getFunctionType() == original.getFunctionType())
                    candidates.push_back(call);
    for (CallBase *call : candidates)
        promoteCallWithIfThenElse(*call, &original);
}

void checkBefore(CallBase &site, const CheckedCall &call)
{
    IRBuilder<> builder(&site);
    auto *type = FunctionType::get(builder.getVoidTy(), site.getFunctionType()->params(), true);
    CallInst *check = builder.CreateCall(wrapperOf(*site.getModule(), "before_" + call.name, type),
                                         SmallVector<Value *>(site.args()));
    LLVMContext &context = site.getContext();
    check->setAttributes(site.getAttributes().removeFnAttributes(context).removeAttributesAtIndex(
        context, AttributeList::ReturnIndex));
    markOwn(check)->setDoesNotThrow();
}

void checkCallsOf(Function &original, const CheckedCall &call)
{
    if (original.hasAddressTaken())
        exposeCalls(original);
    for (Use &use : make_early_inc_range(original.uses())) {
        auto *site = dyn_cast<CallBase>(use.getUser());
        if (!site || !site->isCallee(&use) || !isChecked(*site->getFunction()) || isOwn(*site) ||
            !hasShapeOf(*site->getFunctionType(), call))
            continue;
        if (site->getFunctionType()->isVarArg()) {
            checkBefore(*site, call);
            continue;
        }
        site->setCalledFunction(wrapperOf(*site->getModule(), call.name, site->getFunctionType()));
        site->removeFnAttr(Attribute::Memory); // or a later optimiser could drop the call
    }
}

} // namespace

void checkLibraryCalls(Module &module)
{
    for (Function &function : make_filter_range(module, isChecked))
        for (Instruction &instruction : make_early_inc_range(instructions(function)))
            if (auto *block = dyn_cast<MemIntrinsic>(&instruction); block && !isOwn(*block))
                redirectBlock(*block);

    for (const CheckedCall &call : checkedCalls)
        if (Function *original = module.getFunction(call.name);
            original && isBoundByName(*original))
            checkCallsOf(*original, call);
}

} // namespace markus
