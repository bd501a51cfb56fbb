// Emits the checks that tag_plan.cpp asks for. tag_format.h has their arithmetic.
#include "tags.h"

#include "format/tag_format.h"

#include <llvm/Transforms/Utils/PromoteMemToReg.h>

using namespace llvm;

namespace markus
{
namespace
{

// Each executable or library has a copy of the base, which it can address without the GOT. Code
// that runs before the copy is made finds it idle.
GlobalVariable *addBaseCopy(Module &module)
{
    IRBuilder<> builder(module.getContext());
    Type *word = builder.getInt64Ty();
    auto *copy = new GlobalVariable(module, word, false, GlobalValue::LinkOnceODRLinkage,
                                    builder.getInt64(TAG_BASE_IDLE), "markus.tag_base");
    Function *constructor =
        Function::Create(FunctionType::get(builder.getVoidTy(), false),
                         GlobalValue::LinkOnceODRLinkage, "markus.copy_tag_base", module);
    for (GlobalObject *each : std::initializer_list<GlobalObject *>{copy, constructor}) {
        each->setVisibility(GlobalValue::HiddenVisibility);
        each->setComdat(module.getOrInsertComdat(each->getName()));
    }
    constructor->addFnAttr(Attribute::DisableSanitizerInstrumentation);
    constructor->setDoesNotThrow();
    builder.SetInsertPoint(BasicBlock::Create(module.getContext(), "", constructor));
    Value *original = module.getOrInsertGlobal((runtimePrefix + "tag_base").str(), word);
    builder.CreateStore(builder.CreateLoad(word, original), copy);
    builder.CreateRetVoid();
    appendToGlobalCtors(module, constructor, 1, constructor);
    return copy;
}

class Emitter
{
  public:
    explicit Emitter(Module &module)
        : builder(module.getContext()), weights(module.getContext()), baseCopy(addBaseCopy(module))
    {
        mismatch = module.getOrInsertFunction((runtimePrefix + "tag_mismatch").str(),
                                              builder.getVoidTy(), builder.getInt64Ty(),
                                              builder.getInt64Ty(), builder.getInt32Ty());
    }

    void emit(const TagPlan &plan)
    {
        BasicBlock &entry = plan.function->getEntryBlock();
        builder.SetInsertPoint(&entry, entry.getFirstNonPHIOrDbgOrAlloca());
        base = markOwn(builder.CreateLoad(builder.getInt64Ty(), baseCopy, "base"));
        // So that it can be read again, instead of being spilled.
        base->setMetadata(LLVMContext::MD_invariant_load, MDNode::get(base->getContext(), {}));

        std::vector<AllocaInst *> locals = fixedLocals(entry);
        for (const TagCheck &check : plan.checks)
            emit(check);
        for (AllocaInst *local : locals) // or a split would turn them into dynamic ones
            local->moveBefore(base);
        if (!plan.flags.empty()) {
            DominatorTree tree(*plan.function);
            PromoteMemToReg(plan.flags, tree);
        }
    }

  private:
    IRBuilder<> builder;
    MDBuilder weights;
    GlobalVariable *baseCopy;
    FunctionCallee mismatch;
    LoadInst *base = nullptr;

    static std::vector<AllocaInst *> fixedLocals(BasicBlock &entry)
    {
        std::vector<AllocaInst *> locals;
        for (Instruction &instruction : entry)
            if (auto *local = dyn_cast<AllocaInst>(&instruction); local && local->isStaticAlloca())
                locals.push_back(local);
        return locals;
    }

    // Goes on in a block that runs only if the condition holds.
    void enterIf(Value *condition, MDNode *odds, bool noReturn = false)
    {
        DebugLoc place = builder.getCurrentDebugLocation();
        builder.SetInsertPoint(
            SplitBlockAndInsertIfThen(condition, builder.GetInsertPoint(), noReturn, odds));
        builder.SetCurrentDebugLocation(place);
    }

    void emit(const TagCheck &check)
    {
        const Access &access = check.access;
        builder.SetInsertPoint(access.instruction);
        if (check.passed) {
            enterIf(builder.CreateIsNull(builder.CreateLoad(builder.getInt8Ty(), check.passed)),
                    weights.createBranchWeights(1, 15));
            builder.CreateStore(builder.getInt8(1), check.passed);
        }

        Value *address = builder.CreatePtrToInt(access.address, builder.getInt64Ty());
        Value *distance = builder.CreateSub(address, base);
        Value *tag = builder.CreateAShr(distance, ALIAS_SHIFT, "tag");
        enterIf(builder.CreateICmpUGE(tag, builder.getInt64(-int64_t{TAG_COUNT})),
                weights.createBranchWeights(7, 1));

        Value *granule = builder.CreateAnd(builder.CreateLShr(distance, TAG_GRANULE_SHIFT),
                                           std::numeric_limits<uint32_t>::max());
        Value *place = builder.CreateIntToPtr(builder.CreateAdd(base, granule), builder.getPtrTy());
        Value *shadow = markOwn(builder.CreateLoad(builder.getInt8Ty(), place, "shadow"));
        enterIf(builder.CreateICmpNE(shadow, builder.CreateTrunc(tag, builder.getInt8Ty())),
                weights.createUnlikelyBranchWeights(), true);

        CallInst *call = markOwn(builder.CreateCall(
            mismatch, {address, builder.getInt64(access.bytes), builder.getInt32(access.writes)}));
        call->setDoesNotReturn();
        call->setDoesNotThrow();
        call->setCannotMerge(); // a report's stack names the access
    }
};

} // namespace

void instrumentTags(Module &module)
{
    std::vector<TagPlan> plans = planTagChecks(module);
    if (plans.empty())
        return;
    Emitter emitter(module);
    for (const TagPlan &plan : plans)
        emitter.emit(plan);
}

} // namespace markus
