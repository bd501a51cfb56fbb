// The entry point of the plugin: its options, the order of the passes, and the ELF note.
#include "common.h"

#include "bounds.h"
#include "tags.h"

#include <llvm/Passes/PassBuilder.h>
#include <llvm/Passes/PassPlugin.h>

using namespace llvm;

namespace markus
{
namespace
{

cl::bits<protection> protectOption("markus-protect", cl::CommaSeparated,
                                   cl::desc("The protections that markus adds"),
                                   cl::ValuesClass({
#define PROTECTION(name, summary) clEnumValN(PROTECTION_##name, #name, summary),
#include "format/protections.def"
#undef PROTECTION
                                   }));

cl::opt<LocalsAre> localsOption(
    cl::desc("What bounds does with locals, if not guard them in their frames"),
    cl::values(clEnumValN(LocalsAre::onClassStacks, "markus-class-stacks",
                          "Move them to a stack for their size"),
               clEnumValN(LocalsAre::unguarded, "markus-no-stack", "Leave them unguarded")));

// Returns whether an entry of llvm.global.annotations is one of frontend.cpp's.
bool applyExemption(const Constant &entry)
{
    StringRef text;
    if (!getConstantStringInfo(entry.getOperand(1), text) || text != uncheckedAttribute)
        return false;
    Value *subject = entry.getOperand(0)->stripPointerCastsAndAliases();
    if (auto *function = dyn_cast<Function>(subject))
        function->addFnAttr(uncheckedAttribute);
    if (auto *global = dyn_cast<GlobalVariable>(subject))
        global->setNoSanitizeMetadata();
    return true;
}

// An annotation would keep its function from being dropped or changed, so ours go at once.
void takeExemptions(Module &module)
{
    GlobalVariable *all = module.getGlobalVariable("llvm.global.annotations");
    if (!all || !all->hasInitializer())
        return;
    SmallVector<Constant *> others;
    for (Value *entry : all->getInitializer()->operand_values())
        if (!applyExemption(*cast<Constant>(entry)))
            others.push_back(cast<Constant>(entry));
    if (!others.empty()) {
        auto *type = ArrayType::get(others[0]->getType(), others.size());
        auto *rest = new GlobalVariable(module, type, false, all->getLinkage(),
                                        ConstantArray::get(type, others));
        rest->setSection(all->getSection());
        rest->takeName(all);
    }
    all->eraseFromParent();
}

// Keeps the optimiser from inventing loads, which a check would take for the program's.
void forbidSpeculation(Module &module)
{
    for (Function &function : module)
        if (!function.isDeclaration() && !function.hasFnAttribute(uncheckedAttribute) &&
            !function.hasFnAttribute(Attribute::DisableSanitizerInstrumentation))
            function.addFnAttr(Attribute::SanitizeAddress);
}

void checkAccesses(Module &module, ModuleAnalysisManager &analyses, const Settings &settings)
{
    std::optional<BoundsPlan> bounds;
    if (settings.has(PROTECT(bounds)))
        bounds = planBounds(module, analyses, settings);
    if (settings.has(PROTECT(tags)))
        instrumentTags(module);
    if (bounds)
        instrumentBounds(module, *bounds, settings);
    if (settings.has(PROTECT(tags)) || usesRedZones(module, settings) || guardsFrames(settings))
        checkLibraryCalls(module);
}

constexpr StringLiteral noteSection = ".note.markus.protect";

// The linker keeps one note, and one constructor, for each set of protections.
void addNote(Module &module, unsigned protections)
{
    LLVMContext &context = module.getContext();
    const protection_note contents = PROTECTION_NOTE(protections);
    Constant *bytes = ConstantDataArray::getString(
        context, StringRef(reinterpret_cast<const char *>(&contents), sizeof contents), false);
    auto *note = new GlobalVariable(module, bytes->getType(), true, GlobalValue::LinkOnceODRLinkage,
                                    bytes, "markus.note." + Twine(protections));
    note->setVisibility(GlobalValue::HiddenVisibility);
    note->setComdat(module.getOrInsertComdat(note->getName()));
    note->setSection(noteSection);
    note->setAlignment(Align(alignof(protection_note)));
    appendToUsed(module, {note});

    Type *word = Type::getInt32Ty(context);
    Function *constructor =
        createSanitizerCtorAndInitFunctions(module, ("markus.module." + Twine(protections)).str(),
                                            "markus_rt_add_module", {word},
                                            {ConstantInt::get(word, protections)})
            .first;
    constructor->setComdat(module.getOrInsertComdat(constructor->getName()));
    appendToGlobalCtors(module, constructor, 1, constructor);
}

// Bitcode that we have written may be compiled again.
bool isFinished(const Module &module)
{
    return any_of(module.globals(),
                  [](const GlobalVariable &each) { return each.getSection() == noteSection; });
}

bool isSupported(const Triple &target)
{
    return (target.getArch() == Triple::x86_64 || target.getArch() == Triple::aarch64) &&
           target.isOSLinux() && !target.isX32();
}

void beforeOptimiser(Module &module, const Settings &settings)
{
    takeExemptions(module);
    if (settings.has(PROTECT(tags) | PROTECT(bounds)))
        forbidSpeculation(module);
    if (settings.has(PROTECT(pools)))
        keepCallsApart(module);
}

// Pools come last, so that they see the calls that the others add.
void afterOptimiser(Module &module, ModuleAnalysisManager &analyses, const Settings &settings)
{
    analyses.invalidate(module, PreservedAnalyses::none());
    if (settings.has(PROTECT(tags) | PROTECT(bounds)))
        checkAccesses(module, analyses, settings);
    analyses.invalidate(module, PreservedAnalyses::none());
    if (settings.has(PROTECT(pools)))
        trackContexts(module, analyses);
    addNote(module, settings.protections);
}

enum class Phase { prepare, instrument };

struct ProtectPass : PassInfoMixin<ProtectPass> {
    Phase phase;

    explicit ProtectPass(Phase when) : phase(when)
    {
    }

    PreservedAnalyses run(Module &module, ModuleAnalysisManager &analyses) const
    {
        const Settings settings = {protectOption.getBits(), localsOption};
        if (!settings.protections || isFinished(module))
            return PreservedAnalyses::all();
        if (!isSupported(Triple(module.getTargetTriple()))) {
            if (phase == Phase::instrument)
                module.getContext().emitError("markus protects x86-64 and AArch64 Linux, not " +
                                              module.getTargetTriple());
            return PreservedAnalyses::all();
        }
        if (phase == Phase::prepare)
            beforeOptimiser(module, settings);
        else
            afterOptimiser(module, analyses, settings);
        return PreservedAnalyses::none();
    }

    // Also at -O0.
    static bool isRequired()
    {
        return true;
    }
};

void registerPasses(PassBuilder &builder)
{
    builder.registerPipelineStartEPCallback([](ModulePassManager &passes, OptimizationLevel) {
        passes.addPass(ProtectPass(Phase::prepare));
    });
    builder.registerOptimizerLastEPCallback([](ModulePassManager &passes, OptimizationLevel) {
        passes.addPass(ProtectPass(Phase::instrument));
    });
    // For opt: -passes=markus
    builder.registerPipelineParsingCallback(
        [](StringRef name, ModulePassManager &passes, ArrayRef<PassBuilder::PipelineElement>) {
            if (name != "markus")
                return false;
            passes.addPass(ProtectPass(Phase::prepare));
            passes.addPass(ProtectPass(Phase::instrument));
            return true;
        });
}

} // namespace
} // namespace markus

extern "C" __attribute__((visibility("default"))) PassPluginLibraryInfo llvmGetPassPluginInfo()
{
    return {LLVM_PLUGIN_API_VERSION, "markus", PACKAGE_VERSION, markus::registerPasses};
}
