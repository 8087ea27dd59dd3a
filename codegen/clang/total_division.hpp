// The LLVM pass that keeps a user's integer division from ending the process. Only module.cpp includes it.
//
// x86 traps on a divisor of 0, and on the least integer over -1. The results here are NumPy's: 0, and a quotient that
// wraps. It runs first, before the optimiser can assume that neither occurs.
#pragma once

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/PassManager.h>

namespace rudajit {

struct TotalDivision : llvm::PassInfoMixin<TotalDivision> {
  static llvm::PreservedAnalyses run(llvm::Module& module, llvm::ModuleAnalysisManager& /*analyses*/) {
    for (llvm::Function& function : module) {
      for (llvm::Instruction& instruction : llvm::instructions(function)) {
        if (instruction.isIntDivRem()) guard(instruction);
      }
    }
    return llvm::PreservedAnalyses::none();
  }

 private:
  /// With a constant divisor, all this folds away.
  static void guard(llvm::Instruction& division) {
    llvm::IRBuilder<> builder(&division);
    llvm::Value* dividend = division.getOperand(0);
    llvm::Value* divisor = builder.CreateFreeze(division.getOperand(1));
    llvm::Type* type = division.getType();
    const unsigned operation = division.getOpcode();
    llvm::Value* traps = builder.CreateIsNull(divisor);
    if (operation == llvm::Instruction::SDiv || operation == llvm::Instruction::SRem) {
      traps = builder.CreateOr(traps, builder.CreateICmpEQ(divisor, llvm::Constant::getAllOnesValue(type)));
    }
    // For a divisor of 0 or -1, the product over 1 gives both the quotient and the remainder.
    division.setOperand(0, builder.CreateSelect(traps, builder.CreateMul(dividend, divisor), dividend));
    division.setOperand(1, builder.CreateSelect(traps, llvm::ConstantInt::get(type, 1), divisor));
  }
};

}  // namespace rudajit
