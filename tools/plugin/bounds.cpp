// The checks of --protect=bounds. A red zone holds one value throughout, so an access that finds
// another is in none. And since red zones never move, what a check has shown stays true.
#include "bounds.h"

#include "format/bounds_format.h"

#include <llvm/Support/KnownBits.h>

#include <map>
#include <set>

using namespace llvm;

namespace markus
{
namespace
{

// An address without its constant part: a pointer, and indices with their scales.
using Origin = std::pair<Value *, SmallVector<std::pair<Value *, int64_t>, 2>>;

struct Place {
    Origin origin;
    int64_t offset;
};

Place placeOf(Value *address, const DataLayout &layout)
{
    constexpr unsigned bits = 64, farBits = 48;
    MapVector<Value *, APInt> indices;
    APInt offset(bits, 0);
    Value *base = address;
    for (; auto *step = dyn_cast<GEPOperator>(base); base = step->getPointerOperand())
        if (!step->collectOffset(layout, bits, indices, offset))
            return {{address, {}}, 0};

    Place place = {{base, {}}, 0};
    for (auto [index, scale] : indices) {
        // Unrolled loops add to the index, and not to the pointer.
        auto *sum = dyn_cast<BinaryOperator>(index);
        auto *disjoint = dyn_cast<PossiblyDisjointInst>(index);
        if (sum && index->getType()->isIntegerTy(bits) && isa<ConstantInt>(sum->getOperand(1)) &&
            (sum->getOpcode() == Instruction::Add || (disjoint && disjoint->isDisjoint()))) {
            offset += scale * cast<ConstantInt>(sum->getOperand(1))->getValue();
            index = sum->getOperand(0);
        }
        place.origin.second.emplace_back(index, scale.getSExtValue());
    }
    place.offset = offset.getSExtValue();
    return offset.isSignedIntN(farBits) ? place : Place{{address, {}}, 0};
}

std::optional<uint64_t> sizeOfVariable(const Value *base, const DataLayout &layout)
{
    if (const auto *global = dyn_cast<GlobalVariable>(base))
        if (global->getValueType()->isSized())
            return layout.getTypeAllocSize(global->getValueType());
    if (const auto *local = dyn_cast<AllocaInst>(base))
        if (auto size = local->getAllocationSize(layout); size && !size->isScalable())
            return *size;
    return std::nullopt;
}

bool staysInside(const Place &place, uint64_t bytes, const DataLayout &layout)
{
    std::optional<uint64_t> size = sizeOfVariable(place.origin.first, layout);
    if (!size || place.offset < 0)
        return false;
    uint64_t end = place.offset + bytes;
    for (auto [index, scale] : place.origin.second) {
        KnownBits known = computeKnownBits(index, layout);
        if (scale < 0 || !known.isNonNegative())
            return false;
        end = SaturatingMultiplyAdd<uint64_t>(known.getMaxValue().getLimitedValue(), scale, end);
    }
    return end <= *size;
}

// Of a safe local or thread-local storage, which have no red zones to find.
bool isUnguarded(const Value *address, const Locals &unsafeLocals)
{
    const Value *object = getUnderlyingObject(address);
    if (const auto *argument = dyn_cast<Argument>(object))
        return argument->hasByValAttr();
    if (const auto *global = dyn_cast<GlobalValue>(object))
        return global->isThreadLocal();
    return isa<AllocaInst>(object) && !unsafeLocals.contains(object);
}

bool isBits(const Type *type)
{
    return type->isPointerTy() || type->isFloatingPointTy() ||
           (type->isIntegerTy() && type->getIntegerBitWidth() % CHAR_BIT == 0);
}

// Chooses the probes of one function. No red zone fits between two bytes that are in none and at
// most RED_ZONE_BYTES apart, so a probe at each end serves all the accesses between.
class Planner
{
  public:
    Planner(Function &function, BoundsPlan &into) : layout(function.getDataLayout()), plan(into)
    {
        for (const Access &access : findAccesses(function))
            if (access.bytes && !isUnguarded(access.address, plan.unsafeLocals))
                accesses[access.instruction].push_back(access);
        DominatorTree tree(function);
        SmallVector<size_t> learntAbove;
        for (const DomTreeNode *node : depth_first(tree.getRootNode())) {
            if (node->getLevel() < learntAbove.size())
                forgetFrom(learntAbove[node->getLevel()]);
            learntAbove.truncate(node->getLevel());
            learntAbove.push_back(learnt.size());
            planBlock(*node->getBlock());
        }
    }

  private:
    using Offsets = std::set<int64_t>;

    // The accesses from one origin that are sure to follow the first of them.
    struct Group {
        Access anchor;
        int64_t anchorOffset;
        Offsets *clear;
        std::map<int64_t, BoundsCheck::Member> wanted;
    };

    const DataLayout &layout;
    BoundsPlan &plan;
    DenseMap<const Instruction *, SmallVector<Access, 1>> accesses;
    std::map<Origin, Offsets> clearBytes; // known to be in no red zone, at this point
    std::vector<std::pair<Offsets *, int64_t>> learnt;
    std::vector<Group> groups;

    void learn(Offsets &clear, int64_t offset)
    {
        if (clear.insert(offset).second)
            learnt.emplace_back(&clear, offset);
    }

    void forgetFrom(size_t count)
    {
        for (; learnt.size() > count; learnt.pop_back())
            learnt.back().first->erase(learnt.back().second);
    }

    static bool isClear(const Offsets &clear, int64_t offset)
    {
        auto above = clear.lower_bound(offset);
        return above != clear.end() &&
               (*above == offset ||
                (above != clear.begin() && *above - *std::prev(above) <= RED_ZONE_BYTES));
    }

    void planBlock(BasicBlock &block)
    {
        for (Instruction &instruction : block) {
            for (const Access &access : accesses.lookup(&instruction))
                add(access);
            // Probes move up only past what cannot fail, end the thread, or make memory appear.
            if (instruction.isVolatile() || instruction.isAtomic() ||
                (isa<CallBase>(instruction) && !isa<IntrinsicInst>(instruction)) ||
                !isGuaranteedToTransferExecutionToSuccessor(&instruction))
                finishGroups();
        }
        finishGroups();
    }

    void add(const Access &access)
    {
        Place place = placeOf(access.address, layout);
        if (staysInside(place, access.bytes, layout))
            return;
        Offsets &clear = clearBytes[place.origin];
        int64_t first = place.offset, last = first + static_cast<int64_t>(access.bytes) - 1;
        auto *load = dyn_cast<LoadInst>(access.instruction);
        bool isLong = access.bytes > RED_ZONE_BYTES;

        // An aligned load that began in a red zone and ended in an object would do no harm. A store
        // would wear the zone away.
        if (load && !isLong && load->getAlign().value() >= access.bytes)
            first = last;
        if (!isLong && isClear(clear, first) && isClear(clear, last))
            return;

        // A device or a fault handler could tell that a volatile place had been read once more.
        if (isLong || access.instruction->isVolatile()) {
            BoundsCheck check = {access, {}, {{0, access.bytes, access.writes}}};
            check.afterLoad = load && !isLong && isBits(load->getType());
            if (check.afterLoad && first != last)
                check.probes.push_back(0);
            if (check.afterLoad)
                check.probes.push_back(last - place.offset);
            finishGroups();
            plan.checks.push_back(check);
            learn(clear, first);
            learn(clear, last);
            return;
        }
        auto group = find_if(groups, [&](const Group &each) { return each.clear == &clear; });
        if (group == groups.end())
            group = groups.insert(group, {access, place.offset, &clear, {}});
        BoundsCheck::Member member = {place.offset - group->anchorOffset, access.bytes,
                                      access.writes};
        group->wanted.emplace(first, member);
        group->wanted.emplace(last, member);
    }

    void finishGroups()
    {
        for (const Group &group : groups)
            finish(group);
        groups.clear();
    }

    void finish(const Group &group)
    {
        BoundsCheck check = {group.anchor, {}, {}};
        Offsets &clear = *group.clear;
        for (auto wanted = group.wanted.begin(); wanted != group.wanted.end(); ++wanted) {
            if (isClear(clear, wanted->first))
                continue;
            auto above = clear.lower_bound(wanted->first);
            if (above != clear.begin() && wanted->first - *std::prev(above) <= RED_ZONE_BYTES)
                wanted = std::prev(group.wanted.upper_bound(*std::prev(above) + RED_ZONE_BYTES));
            learn(clear, wanted->first);
            check.probes.push_back(wanted->first - group.anchorOffset);
            const BoundsCheck::Member &member = wanted->second;
            if (check.members.empty() || check.members.back().offset != member.offset ||
                check.members.back().bytes != member.bytes)
                check.members.push_back(member);
        }
        check.afterLoad = isa<LoadInst>(group.anchor.instruction) &&
                          group.anchor.instruction->getType()->isIntegerTy(CHAR_BIT) &&
                          check.probes.size() == 1 && check.probes[0] == 0;
        if (!check.probes.empty())
            plan.checks.push_back(check);
    }
};

Value *addressAt(IRBuilderBase &builder, Value *address, int64_t offset)
{
    return offset ? builder.CreatePtrAdd(address, builder.getInt64(offset)) : address;
}

Value *probe(IRBuilderBase &builder, const BoundsCheck &check, int64_t offset)
{
    // Volatile, or a later optimiser would conclude that what is out of bounds is undefined.
    if (!check.afterLoad)
        return markOwn(builder.CreateLoad(builder.getInt8Ty(),
                                          addressAt(builder, check.anchor.address, offset), true));
    Value *loaded = check.anchor.instruction;
    Value *bits = builder.CreateBitOrPointerCast(
        loaded, builder.getIntNTy(static_cast<unsigned>(check.anchor.bytes) * CHAR_BIT));
    return builder.CreateFreeze(builder.CreateTrunc(
        offset ? builder.CreateLShr(bits, offset * CHAR_BIT) : bits, builder.getInt8Ty()));
}

// Returns the place for code that runs only if the address may be in a frame.
Instruction *ifNearStack(Instruction *next, Value *address)
{
    IRBuilder<> builder(next);
    Value *height =
        builder.CreateSub(builder.CreatePtrToInt(address, builder.getInt64Ty()),
                          builder.CreatePtrToInt(builder.CreateStackSave(), builder.getInt64Ty()));
    return SplitBlockAndInsertIfThen(
        builder.CreateICmpULT(height, builder.getInt64(FRAMES_REACH_BYTES)), next, false);
}

void emit(const BoundsCheck &check, bool framesOnly)
{
    Instruction *access = check.anchor.instruction;
    Instruction *next = check.afterLoad ? access->getNextNode() : access;
    if (framesOnly)
        next = ifNearStack(next, check.anchor.address);
    IRBuilder<> builder(next);
    MDNode *rarely = MDBuilder(builder.getContext()).createUnlikelyBranchWeights();
    BasicBlock *slow = nullptr;
    for (int64_t offset : check.probes) {
        builder.SetInsertPoint(next);
        builder.SetCurrentDebugLocation(access->getDebugLoc());
        Value *found =
            builder.CreateICmpEQ(probe(builder, check, offset), builder.getInt8(RED_ZONE_VALUE));
        BasicBlock *head = next->getParent(), *rest = head->splitBasicBlock(next);
        if (!slow)
            slow = BasicBlock::Create(builder.getContext(), "red_zone", head->getParent(), rest);
        head->getTerminator()->eraseFromParent();
        builder.SetInsertPoint(head);
        builder.CreateCondBr(found, slow, rest, rarely);
    }
    if (slow)
        builder.SetInsertPoint(BranchInst::Create(next->getParent(), slow));
    builder.SetCurrentDebugLocation(access->getDebugLoc());
    for (const BoundsCheck::Member &member : check.members)
        emitCheckCall(builder, addressAt(builder, check.anchor.address, member.offset),
                      member.bytes, member.writes);
}

} // namespace

bool usesRedZones(const Module &module, const Settings &settings)
{
    return settings.has(PROTECT(bounds)) &&
           (settings.has(PROTECT(tags)) || !Triple(module.getTargetTriple()).isAArch64());
}

BoundsPlan planBounds(Module &module, ModuleAnalysisManager &analyses, const Settings &settings)
{
    BoundsPlan plan;
    if (settings.locals != LocalsAre::unguarded)
        plan.unsafeLocals = findUnsafeLocals(module, analyses);
    if (usesRedZones(module, settings))
        plan.globals = findUnsafeGlobals(module);
    else if (!guardsFrames(settings))
        return plan;
    for (Function &function : module)
        if (isChecked(function) && !isResolver(function))
            Planner planner(function, plan);
    return plan;
}

void instrumentBounds(Module &module, const BoundsPlan &plan, const Settings &settings)
{
    for (const BoundsCheck &check : plan.checks)
        emit(check, !usesRedZones(module, settings));
    if (settings.locals == LocalsAre::guardedInFrames)
        guardInFrames(module, plan.unsafeLocals);
    if (settings.locals == LocalsAre::onClassStacks)
        moveToClassStacks(module, plan.unsafeLocals);
    addRedZones(module, plan.globals);
}

} // namespace markus
