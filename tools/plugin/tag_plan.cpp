// Decides which accesses need their tag checked.
//
// A block is freed whole, so a check that passes holds for the whole object until the next barrier.
// A flow analysis finds the objects for which one holds on every path, and on some. The first kind
// needs no check. In a loop, the second kind gets a flag that tells at run time.
//
// No check is ever moved or added, so none can report a pointer that the program does not use.
#include "tags.h"

#include "lifetimes.h"

#include <llvm/ADT/BitVector.h>
#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/ADT/SCCIterator.h>

using namespace llvm;

namespace markus
{
namespace
{

enum Elision { outsideHeap, repeated, throughCalls, throughArguments, inLoops };

cl::bits<Elision> without(
    "markus-tags-without", cl::CommaSeparated,
    cl::desc("Ways to spare a check that are not used, to measure their worth"),
    cl::values(clEnumValN(outsideHeap, "outside-heap", "locals and globals"),
               clEnumValN(repeated, "repeated", "checked already; needed by all that follow"),
               clEnumValN(throughCalls, "calls", "callees that free nothing"),
               clEnumValN(throughArguments, "arguments", "checked by every caller"),
               clEnumValN(inLoops, "loops", "flags for what is checked on some paths")));

// Bounds the memory and time that a generated function can take: objects times blocks.
constexpr uint64_t mostBits = 1 << 28;

// For a function that only this module calls: the arguments that every call so far has checked.
struct Arrivals {
    unsigned calls = 0;
    BitVector checked;
};
using ArrivalsByCallee = DenseMap<const Function *, Arrivals>;

// The objects for which a check holds.
struct Validity {
    BitVector always, sometimes;

    void set(unsigned object, bool holds)
    {
        always[object] = sometimes[object] = holds;
    }
};

struct Event {
    enum Kind { defined, allocated, accessed, passesArguments, barrier } kind;
    Instruction *instruction;
    unsigned object = 0;
    const Access *access = nullptr;

    void apply(Validity &validity) const
    {
        if (kind == barrier) {
            validity.always.reset();
            validity.sometimes.reset();
        } else if (kind != passesArguments) {
            validity.set(object, kind != defined);
        }
    }
};

class Planner
{
  public:
    Planner(Function &function, const Barriers &barriers, ArrivalsByCallee &arrivals)
        : function(function), barriers(barriers), arrivals(arrivals), order(&function)
    {
    }

    TagPlan plan()
    {
        accesses = findAccesses(function);
        if (!without.isSet(outsideHeap))
            erase_if(accesses, [](const Access &each) { return isOutsideHeap(each.address); });
        numberObjects();
        if (without.isSet(repeated) || uint64_t{objects.size()} * function.size() > mostBits) {
            for (const Access &access : accesses)
                result.checks.push_back({access});
            return std::move(result);
        }
        listEvents();
        solve();
        flags.resize(objects.size());
        for (BasicBlock *block : order)
            chooseChecks(blocks[block]);
        keepFlags();
        return std::move(result);
    }

  private:
    struct Block {
        std::vector<Event> events;
        Validity atStart, atEnd;
        BitVector settled; // the objects whose flag is a constant by the end
        bool solved = false, inLoop = false;
    };

    Function &function;
    const Barriers &barriers;
    ArrivalsByCallee &arrivals;
    ReversePostOrderTraversal<Function *> order;
    std::vector<Access> accesses;
    std::vector<Value *> objects;
    DenseMap<const Value *, unsigned> numbers;
    DenseMap<const BasicBlock *, Block> blocks;
    std::vector<AllocaInst *> flags; // by object
    std::vector<unsigned> flagged;
    TagPlan result = {&function, {}, {}};

    static const Function *privateCallee(const Instruction &instruction)
    {
        const auto *call = dyn_cast<CallBase>(&instruction);
        const Function *callee = call ? call->getCalledFunction() : nullptr;
        return callee && callee->hasLocalLinkage() && !without.isSet(throughArguments) ? callee
                                                                                       : nullptr;
    }

    void numberObjects()
    {
        auto add = [&](Value *address) {
            if (address->getType()->isPointerTy() &&
                numbers.try_emplace(objectOf(address), objects.size()).second)
                objects.push_back(objectOf(address));
        };
        for (const Access &access : accesses)
            add(access.address);
        for (Instruction &instruction : instructions(function))
            if (privateCallee(instruction))
                llvm::for_each (cast<CallBase>(instruction).args(), add);
        for (size_t i = 0; i < objects.size(); i++) // NOLINT(modernize-loop-convert): it grows
            if (auto *phi = dyn_cast<PHINode>(objects[i]))
                llvm::for_each (phi->incoming_values(), add);
    }

    unsigned numberOf(Value *address) const
    {
        return numbers.at(objectOf(address));
    }

    bool holds(const BitVector &validity, Value *address) const
    {
        return validity[numberOf(address)] || isa<Constant, AllocaInst>(objectOf(address));
    }

    void listEvents()
    {
        auto access = accesses.begin();
        for (Instruction &each : instructions(function)) {
            std::vector<Event> &events = blocks[each.getParent()].events;
            for (; access != accesses.end() && access->instruction == &each; ++access)
                events.push_back({Event::accessed, &each, numberOf(access->address), &*access});
            if (privateCallee(each))
                events.push_back({Event::passesArguments, &each});
            if (barriers.contain(each))
                events.push_back({Event::barrier, &each});
            if (numbers.contains(&each) && !isa<PHINode>(each))
                events.push_back({isFreshBlock(&each) ? Event::allocated : Event::defined, &each,
                                  numberOf(&each)});
        }
        for (auto cycle = scc_begin(&function); !cycle.isAtEnd(); ++cycle)
            for (const BasicBlock *block : *cycle)
                blocks[block].inLoop = cycle.hasCycle();
    }

    Validity validityOnEntry() const
    {
        Validity validity = {BitVector(objects.size()), BitVector(objects.size())};
        const Arrivals known = arrivals.lookup(&function);
        if (known.calls && known.calls == function.getNumUses())
            for (unsigned argument : known.checked.set_bits())
                if (numbers.contains(function.getArg(argument)))
                    validity.set(numberOf(function.getArg(argument)), true);
        return validity;
    }

    // Edges that have not been solved yet do not count, so a loop starts from the best case.
    Validity validityAtStartOf(BasicBlock &block)
    {
        if (block.isEntryBlock())
            return validityOnEntry();
        Validity validity = {BitVector(objects.size(), true), BitVector(objects.size())};
        for (const BasicBlock *source : predecessors(&block))
            if (const Block &earlier = blocks[source]; earlier.solved) {
                validity.always &= earlier.atEnd.always;
                validity.sometimes |= earlier.atEnd.sometimes;
            }
        for (PHINode &phi : block.phis()) {
            if (!numbers.contains(&phi))
                continue;
            bool always = true, sometimes = false;
            for (const Use &incoming : phi.incoming_values())
                if (const Block &earlier = blocks[phi.getIncomingBlock(incoming)]; earlier.solved) {
                    always &= holds(earlier.atEnd.always, incoming);
                    sometimes |= earlier.atEnd.sometimes[numberOf(incoming)];
                }
            validity.always[numberOf(&phi)] = always;
            validity.sometimes[numberOf(&phi)] = sometimes;
        }
        return validity;
    }

    void solve()
    {
        for (bool changed = true; changed;) {
            changed = false;
            for (BasicBlock *each : order) {
                Validity validity = validityAtStartOf(*each);
                Block &block = blocks[each];
                block.atStart = validity;
                for (const Event &event : block.events)
                    event.apply(validity);
                changed |= !block.solved || validity.always != block.atEnd.always ||
                           validity.sometimes != block.atEnd.sometimes;
                block.atEnd = std::move(validity);
                block.solved = true;
            }
        }
    }

    void noteArguments(CallBase &call, const Validity &validity)
    {
        const Function *callee = call.getCalledFunction();
        Arrivals &known = arrivals[callee];
        if (!known.calls++)
            known.checked.resize(callee->arg_size(), true);
        for (unsigned i = 0; i < callee->arg_size(); i++)
            if (Value *value = call.getArgOperand(i);
                !value->getType()->isPointerTy() || !holds(validity.always, value))
                known.checked.reset(i);
    }

    void chooseChecks(Block &block)
    {
        Validity validity = block.atStart;
        block.settled.resize(objects.size());
        for (const Event &event : block.events) {
            if (event.kind == Event::passesArguments) {
                noteArguments(cast<CallBase>(*event.instruction), validity);
            } else if (event.kind == Event::barrier) {
                block.settled |= validity.sometimes;
            } else if (event.kind != Event::accessed) {
                block.settled.set(event.object);
            } else if (!validity.always[event.object]) {
                bool lazy = block.inLoop && validity.sometimes[event.object] &&
                            !event.instruction->isTerminator() && !without.isSet(inLoops);
                result.checks.push_back({*event.access, lazy ? flagOf(event.object) : nullptr});
                block.settled[event.object] = block.settled[event.object] || !lazy;
            }
            event.apply(validity);
        }
    }

    AllocaInst *flagOf(unsigned object)
    {
        AllocaInst *&flag = flags[object];
        if (!flag) {
            IRBuilder<> builder(&*function.getEntryBlock().begin());
            flag = builder.CreateAlloca(builder.getInt8Ty(), nullptr, "passed");
            builder.CreateStore(
                builder.getInt8(blocks[&function.getEntryBlock()].atStart.sometimes[object]), flag);
            flagged.push_back(object);
            result.flags.push_back(flag);
        }
        return flag;
    }

    // Whether a check holds for `address` as control leaves the block.
    Value *flagOnLeaving(BasicBlock *source, Value *address)
    {
        const Block &block = blocks[source];
        unsigned object = numberOf(address);
        IRBuilder<> builder(source->getTerminator());
        if (!block.solved || !block.atEnd.sometimes[object])
            return builder.getInt8(0);
        if (block.settled[object] || (block.atEnd.always[object] && !flags[object]))
            return builder.getInt8(1);
        return markOwn(builder.CreateLoad(builder.getInt8Ty(), flagOf(object)));
    }

    void passFlagThrough(PHINode &phi, AllocaInst *flag)
    {
        IRBuilder<> builder(&phi);
        PHINode *merged = builder.CreatePHI(builder.getInt8Ty(), phi.getNumIncomingValues());
        for (const Use &incoming : phi.incoming_values()) {
            BasicBlock *source = phi.getIncomingBlock(incoming);
            merged->addIncoming(merged->getBasicBlockIndex(source) >= 0
                                    ? merged->getIncomingValueForBlock(source)
                                    : flagOnLeaving(source, incoming),
                                source);
        }
        builder.SetInsertPoint(phi.getParent()->getFirstInsertionPt());
        builder.CreateStore(merged, flag);
    }

    // A flag is read only before anything in its block has settled it, so it is written at the end.
    void keepFlags()
    {
        for (size_t i = 0; i < flagged.size(); i++) // NOLINT(modernize-loop-convert): it grows
            if (auto *phi = dyn_cast<PHINode>(objects[flagged[i]]))
                passFlagThrough(*phi, flags[flagged[i]]);
        for (BasicBlock *each : order) {
            const Block &block = blocks[each];
            IRBuilder<> builder(each->getTerminator());
            for (unsigned object : flagged)
                if (block.settled[object] && !succ_empty(each))
                    builder.CreateStore(builder.getInt8(block.atEnd.sometimes[object]),
                                        flags[object]);
        }
    }
};

} // namespace

std::vector<TagPlan> planTagChecks(Module &module)
{
    std::vector<Function *> functions = calleesFirst(module);
    const Barriers barriers(without.isSet(throughCalls) ? std::vector<Function *>() : functions);
    ArrivalsByCallee arrivals;
    std::vector<TagPlan> plans;
    for (Function *function : reverse(functions)) {
        if (!isChecked(*function))
            continue;
        TagPlan plan = Planner(*function, barriers, arrivals).plan();
        if (!plan.checks.empty())
            plans.push_back(std::move(plan));
    }
    return plans;
}

} // namespace markus
