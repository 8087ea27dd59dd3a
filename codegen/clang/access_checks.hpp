// The LLVM pass that lets the simulator see what a kernel does. Only module.cpp includes it.
//
// Before each access to memory that is not a local variable or a constant, it calls rj_sim_access. Before that and
// every other call to the simulator, it stores the line of source in rj_sim_line. It runs last, so it costs the
// optimiser nothing. ThreadSanitizer's pass would not do: it drops the alignment that an access relies on.
#pragma once

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/DebugInfo.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/PassManager.h>

#include <map>
#include <string>
#include <vector>

namespace rudajit {

class AccessChecker {
 public:
  explicit AccessChecker(llvm::Module& module) : module_(module), builder_(module.getContext()) {}

  void instrument(llvm::Instruction& instruction) {
    builder_.SetInsertPoint(&instruction);
    if (auto* load = llvm::dyn_cast<llvm::LoadInst>(&instruction)) {
      check(load->getPointerOperand(), size_of(load->getType()), load->getAlign(), false);
    } else if (auto* store = llvm::dyn_cast<llvm::StoreInst>(&instruction)) {
      check(store->getPointerOperand(), size_of(store->getValueOperand()->getType()), store->getAlign(), true);
    } else if (auto* fill = llvm::dyn_cast<llvm::MemIntrinsic>(&instruction)) {
      if (auto* copy = llvm::dyn_cast<llvm::MemTransferInst>(fill)) {
        check(copy->getRawSource(), copy->getLength(), copy->getSourceAlign().valueOrOne(), false);
      }
      check(fill->getRawDest(), fill->getLength(), fill->getDestAlign().valueOrOne(), true);
    } else if (const auto* call = llvm::dyn_cast<llvm::CallInst>(&instruction)) {
      if (!llvm::isa<llvm::IntrinsicInst>(call) && !call->doesNotAccessMemory()) note_line();
    }
  }

 private:
  llvm::Value* size_of(llvm::Type* type) { return builder_.getInt64(module_.getDataLayout().getTypeStoreSize(type)); }

  void check(llvm::Value* pointer, llvm::Value* bytes, llvm::Align alignment, bool writes) {
    const llvm::Value* object = llvm::getUnderlyingObject(pointer);
    const auto* global = llvm::dyn_cast<llvm::GlobalVariable>(object);
    if (llvm::isa<llvm::AllocaInst>(object) || (global != nullptr && global->isConstant() && !writes)) return;
    note_line();
    const llvm::FunctionCallee access =
        module_.getOrInsertFunction("rj_sim_access", builder_.getVoidTy(), builder_.getPtrTy(), builder_.getInt64Ty(),
                                    builder_.getInt32Ty(), builder_.getInt32Ty(), builder_.getInt32Ty());
    const bool is_volatile = builder_.GetInsertPoint()->isVolatile();
    builder_.CreateCall(
        access, {pointer, builder_.CreateZExt(bytes, builder_.getInt64Ty()), builder_.getInt32(alignment.value()),
                 builder_.getInt32(writes ? 1 : 0), builder_.getInt32(is_volatile ? 1 : 0)});
  }

  /// The line is the kernel's own, not that of a built-in or a twin that was inlined there.
  void note_line() {
    const llvm::DILocation* place = builder_.getCurrentDebugLocation().get();
    while (place != nullptr && place->getFilename().starts_with("templates/sim/")) place = place->getInlinedAt();
    std::string text;
    if (place != nullptr && place->getLine() != 0) {
      llvm::StringRef path = place->getFilename();
      path.consume_front("templates/");
      text = " at " + path.str() + ':' + std::to_string(place->getLine());
    }
    llvm::Value*& constant = lines_[text];
    if (constant == nullptr) constant = builder_.CreateGlobalString(text);
    builder_.CreateStore(constant, module_.getOrInsertGlobal("rj_sim_line", builder_.getPtrTy()));
  }

  llvm::Module& module_;
  llvm::IRBuilder<> builder_;
  std::map<std::string, llvm::Value*> lines_;
};

struct AccessChecks : llvm::PassInfoMixin<AccessChecks> {
  static llvm::PreservedAnalyses run(llvm::Module& module, llvm::ModuleAnalysisManager& /*analyses*/) {
    std::vector<llvm::Instruction*> instructions;
    for (llvm::Function& function : module) {
      if (function.hasFnAttribute(llvm::Attribute::DisableSanitizerInstrumentation)) continue;
      for (llvm::Instruction& instruction : llvm::instructions(function)) instructions.push_back(&instruction);
    }
    AccessChecker checker(module);
    for (llvm::Instruction* instruction : instructions) checker.instrument(*instruction);
    llvm::StripDebugInfo(module);
    return llvm::PreservedAnalyses::none();
  }
};

}  // namespace rudajit
