#include "runtime/ops/catalog.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

namespace rudajit {
namespace {

/// Filled before main, or while the library is being opened, and constant from then on.
std::vector<Operation>& registered_operations() {
  static auto& operations = *new std::vector<Operation>;
  return operations;
}

std::vector<const KernelTemplate*> collect_templates() {
  std::set<const KernelTemplate*> distinct;
  for (const Operation& operation : operations()) {
    if (operation.templates == nullptr) continue;
    for (const KernelTemplate* kernel : operation.templates()) distinct.insert(kernel);
  }
  std::vector<const KernelTemplate*> all(distinct.begin(), distinct.end());
  std::ranges::sort(all, {}, [](const KernelTemplate* kernel) { return std::pair(kernel->name, kernel->cuda); });
  return all;
}

}  // namespace

RegisteredOperation::RegisteredOperation(Operation operation) {
  std::vector<Operation>& all = registered_operations();
  const auto place = std::ranges::upper_bound(all, operation.name, {}, &Operation::name);
  all.insert(place, std::move(operation));
}

std::span<const Operation> operations() { return registered_operations(); }

std::span<const KernelTemplate* const> builtin_templates() {
  static const auto& templates = *new std::vector(collect_templates());
  return templates;
}

const KernelTemplate& template_named(std::string_view name, bool prefer_cuda) {
  const KernelTemplate* found = nullptr;
  for (const KernelTemplate* kernel : builtin_templates()) {
    if (kernel->name == name && (found == nullptr || kernel->cuda == prefer_cuda)) found = kernel;
  }
  if (found != nullptr) return *found;
  std::set<std::string_view> names;
  for (const KernelTemplate* kernel : builtin_templates()) names.insert(kernel->name);
  throw ArgumentError(fmt::format("kernel: {:?} is none of {}", name, fmt::join(names, ", ")));
}

}  // namespace rudajit
