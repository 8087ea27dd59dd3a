// Makes a cast promise its type's alignment, as it does for NVRTC. Only module.cpp includes it.
//
// Where Clang sees the declaration behind `*(float4*)&tile[i]`, it assumes no more than the array's alignment, and the
// access checks would pass what faults on a GPU. A detour through void* hides the declaration.
#pragma once

#include <clang/AST/ASTConsumer.h>
#include <clang/AST/ASTContext.h>
#include <clang/AST/DeclCXX.h>
#include <clang/AST/DeclGroup.h>
#include <clang/AST/DynamicRecursiveASTVisitor.h>
#include <clang/AST/Expr.h>

namespace rudajit {

class TrustedCasts final : public clang::ASTConsumer, clang::DynamicRecursiveASTVisitor {
 public:
  void Initialize(clang::ASTContext& context) override { context_ = &context; }

  /// Code for a function that is not inline, as a user's kernel, is generated as soon as it is read.
  bool HandleTopLevelDecl(clang::DeclGroupRef group) override {
    for (clang::Decl* declaration : group) visit_if_not_inline(declaration);
    return true;
  }

  /// For all others it is generated after this.
  void HandleTranslationUnit(clang::ASTContext& context) override {
    ShouldVisitTemplateInstantiations = true;
    ShouldVisitImplicitCode = true;
    TraverseAST(context);
  }

 private:
  void visit_if_not_inline(clang::Decl* declaration) {
    if (const auto* function = llvm::dyn_cast<clang::FunctionDecl>(declaration)) {
      if (!function->isInlined() && !function->isTemplated()) TraverseStmt(function->getBody());
    } else if (llvm::isa<clang::NamespaceDecl, clang::LinkageSpecDecl>(declaration)) {
      for (clang::Decl* inner : llvm::cast<clang::DeclContext>(declaration)->decls()) visit_if_not_inline(inner);
    }
  }

  bool VisitExplicitCastExpr(clang::ExplicitCastExpr* cast) override {
    clang::Expr* operand = cast->getSubExpr();
    if (cast->isInstantiationDependent()) return true;
    if (cast->getCastKind() == clang::CK_BitCast && operand->getType()->isPointerType()) {
      cast->setSubExpr(convert(operand, context_->VoidPtrTy));
    } else if (cast->getCastKind() == clang::CK_LValueBitCast) {
      clang::Expr* address = apply(clang::UO_AddrOf, operand, context_->getPointerType(operand->getType()));
      clang::Expr* hidden = convert(convert(address, context_->VoidPtrTy), context_->getPointerType(cast->getType()));
      cast->setSubExpr(apply(clang::UO_Deref, hidden, cast->getType()));
    }
    return true;
  }

  clang::Expr* convert(clang::Expr* pointer, clang::QualType type) const {
    return clang::ImplicitCastExpr::Create(*context_, type, clang::CK_BitCast, pointer, nullptr, clang::VK_PRValue, {});
  }

  clang::Expr* apply(clang::UnaryOperatorKind kind, clang::Expr* operand, clang::QualType type) const {
    return clang::UnaryOperator::Create(*context_, operand, kind, type,
                                        kind == clang::UO_Deref ? clang::VK_LValue : clang::VK_PRValue,
                                        clang::OK_Ordinary, operand->getExprLoc(), false, {});
  }

  clang::ASTContext* context_ = nullptr;
};

}  // namespace rudajit
