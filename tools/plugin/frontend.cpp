// A plugin for clang's parser. Without -fsanitize=address, no_sanitize("address") leaves no trace
// in the IR, so this adds one. It is a library of its own, since opt lacks clang's symbols.
#include "exemptions.h"

#include <clang/AST/ASTConsumer.h>
#include <clang/AST/Attr.h>
#include <clang/AST/DeclFriend.h>
#include <clang/AST/DeclGroup.h>
#include <clang/AST/DeclTemplate.h>
#include <clang/Frontend/FrontendPluginRegistry.h>

using namespace clang;

namespace markus
{
namespace
{

void annotate(Decl *declaration)
{
    if (const auto *pattern = dyn_cast_or_null<TemplateDecl>(declaration))
        declaration = pattern->getTemplatedDecl();
    else if (const auto *befriended = dyn_cast_or_null<FriendDecl>(declaration))
        return annotate(befriended->getFriendDecl());
    if (!declaration)
        return;
    auto exempts = [](const NoSanitizeAttr *each) {
        return static_cast<bool>(each->getMask() & SanitizerKind::Address);
    };
    if (any_of(declaration->specific_attrs<NoSanitizeAttr>(), exempts))
        declaration->addAttr(AnnotateAttr::CreateImplicit(declaration->getASTContext(),
                                                          uncheckedAttribute, nullptr, 0));
    if (const auto *scope = dyn_cast<DeclContext>(declaration))
        for (Decl *inner : scope->noload_decls())
            annotate(inner);
}

struct Annotator : ASTConsumer {
    bool HandleTopLevelDecl(DeclGroupRef group) override
    {
        for (Decl *declaration : group)
            annotate(declaration);
        return true;
    }
};

struct Action : PluginASTAction {
    std::unique_ptr<ASTConsumer> CreateASTConsumer(CompilerInstance &, StringRef) override
    {
        return std::make_unique<Annotator>();
    }

    bool ParseArgs(const CompilerInstance &, const std::vector<std::string> &) override
    {
        return true;
    }

    ActionType getActionType() override
    {
        return AddBeforeMainAction;
    }
};

const FrontendPluginRegistry::Add<Action> registration("markus",
                                                       "Notes what is exempt from checks");

} // namespace
} // namespace markus
