// Puts red zones around globals. Those of one kind become fields of one variable, so that
// neighbours share a zone and the runtime can search them by offset. Each keeps its name, as an
// alias.
#include "bounds.h"

#include "format/bounds_format.h"

#include <array>

using namespace llvm;

namespace markus
{
namespace
{

// As early and as late as a program's own may be.
constexpr int priority = 1;

enum Kind { plainConstant, relocatedConstant, initialised, zeroed, kinds };

Kind kindOf(const GlobalVariable &global)
{
    const Constant *value = global.getInitializer();
    if (global.isConstant())
        return value->needsRelocation() ? relocatedConstant : plainConstant;
    return value->isNullValue() || isa<UndefValue>(value) ? zeroed : initialised;
}

// Not if the linker may choose another copy, or the program has said where it goes.
bool isMovable(const GlobalVariable &global)
{
    bool exempt = global.hasSanitizerMetadata() && global.getSanitizerMetadata().NoAddress;
    return global.hasDefinitiveInitializer() &&
           (global.hasExternalLinkage() || global.hasLocalLinkage()) && !global.hasComdat() &&
           !global.hasSection() && !global.hasImplicitSection() && !global.isThreadLocal() &&
           !global.getAddressSpace() && !global.getCodeModel() && !exempt &&
           !global.hasMetadata(LLVMContext::MD_type) && !global.getName().starts_with("_ZT") &&
           !global.getName().starts_with("markus.") && !global.getName().starts_with("llvm.") &&
           !global.getName().starts_with("__llvm");
}

bool isOnlyReadOrWrittenWhole(const GlobalVariable &global)
{
    return global.hasLocalLinkage() && all_of(global.uses(), [&](const Use &use) {
               User *user = use.getUser();
               bool isAccess = isa<LoadInst>(user) ||
                               (isa<StoreInst>(user) &&
                                use.getOperandNo() == StoreInst::getPointerOperandIndex());
               return isAccess && getLoadStoreType(user) == global.getValueType();
           });
}

void becomeAlias(GlobalVariable *global, GlobalVariable *group, uint64_t offset)
{
    IRBuilder<> builder(global->getContext());
    auto *place = cast<Constant>(builder.CreateInBoundsPtrAdd(group, builder.getInt64(offset)));
    GlobalAlias *alias = GlobalAlias::create(global->getValueType(), 0, global->getLinkage(), "",
                                             place, global->getParent());
    alias->setVisibility(global->getVisibility());
    alias->setDSOLocal(global->isDSOLocal());
    alias->takeName(global);
    group->copyMetadata(global, static_cast<unsigned>(offset));
    global->replaceAllUsesWith(alias);
    global->eraseFromParent();
}

Constant *addPrivateConstant(Module &module, Constant *value, const Twine &name)
{
    return new GlobalVariable(module, value->getType(), true, GlobalValue::PrivateLinkage, value,
                              name);
}

// Returns its struct global_group.
GlobalVariable *makeGroup(Module &module, ArrayRef<GlobalVariable *> globals, Kind kind)
{
    LLVMContext &context = module.getContext();
    const DataLayout &layout = module.getDataLayout();
    std::vector<Constant *> fields;
    std::vector<uint64_t> extents;
    uint64_t end = 0;
    auto addRedZone = [&](Align next) {
        uint64_t start = std::exchange(end, alignTo(end + RED_ZONE_BYTES, next));
        std::vector<uint8_t> bytes(end - start, kind == zeroed ? 0 : RED_ZONE_VALUE);
        fields.push_back(ConstantDataArray::get(context, bytes));
    };
    Align alignment;
    for (GlobalVariable *global : globals) {
        Align own = std::max(layout.getPreferredAlign(global), global->getAlign().valueOrOne());
        alignment = std::max(alignment, own);
        addRedZone(own);
        uint64_t size = layout.getTypeAllocSize(global->getValueType());
        fields.push_back(kind == zeroed ? Constant::getNullValue(global->getValueType())
                                        : global->getInitializer());
        extents.insert(extents.end(), {end, size});
        end += size;
    }
    addRedZone(Align());

    Constant *contents = ConstantStruct::getAnon(context, fields, true);
    auto *group = new GlobalVariable(module, contents->getType(), globals.front()->isConstant(),
                                     GlobalValue::PrivateLinkage, contents, "markus.globals");
    group->setAlignment(alignment);
    for (auto [index, global] : enumerate(globals))
        becomeAlias(global, group, extents[2 * index]);

    IRBuilder<> builder(context);
    Constant *table = ConstantDataArray::get(context, extents);
    Constant *description = ConstantStruct::getAnon(
        {group, builder.getInt64(end), builder.getInt64(globals.size()),
         builder.getInt64(kind == zeroed), addPrivateConstant(module, table, "markus.extents")});
    auto *entry = new GlobalVariable(module, description->getType(), false,
                                     GlobalValue::PrivateLinkage, description, "markus.group");
    entry->setSection(GLOBAL_GROUPS_SECTION);
    entry->setAlignment(Align(alignof(global_group)));
    return entry;
}

// The linker keeps one such function, which passes on the groups of all the files.
Function *callWithGroups(Module &module, StringRef name)
{
    Function *caller = createSanitizerCtor(module, ("markus." + name).str());
    caller->addFnAttr(Attribute::DisableSanitizerInstrumentation);
    caller->setComdat(module.getOrInsertComdat(caller->getName()));
    IRBuilder<> builder(caller->getEntryBlock().getTerminator());
    auto edge = [&](StringRef which) {
        auto *symbol = cast<GlobalVariable>(
            module.getOrInsertGlobal((which + GLOBAL_GROUPS_SECTION).str(), builder.getInt8Ty()));
        symbol->setVisibility(GlobalValue::HiddenVisibility);
        return symbol;
    };
    callRuntime(builder, name, builder.getVoidTy(), {edge("__start_"), edge("__stop_")});
    return caller;
}

} // namespace

std::vector<GlobalVariable *> findUnsafeGlobals(Module &module)
{
    // In larger models a variable's size decides its section, and other files count on that.
    std::vector<GlobalVariable *> globals;
    if (module.getCodeModel().value_or(CodeModel::Small) != CodeModel::Medium)
        for (GlobalVariable &global : module.globals())
            if (isMovable(global) && !isOnlyReadOrWrittenWhole(global))
                globals.push_back(&global);
    return globals;
}

void addRedZones(Module &module, ArrayRef<GlobalVariable *> globals)
{
    std::array<std::vector<GlobalVariable *>, kinds> sorted;
    for (GlobalVariable *global : globals)
        sorted[kindOf(*global)].push_back(global);
    SmallVector<GlobalValue *> groups;
    for (auto [kind, members] : enumerate(sorted))
        if (!members.empty())
            groups.push_back(makeGroup(module, members, static_cast<Kind>(kind)));
    if (groups.empty())
        return;
    appendToUsed(module, groups);
    Function *add = callWithGroups(module, "add_globals");
    Function *remove = callWithGroups(module, "remove_globals");
    appendToGlobalCtors(module, add, priority, add);
    appendToGlobalDtors(module, remove, priority, remove);
}

} // namespace markus
