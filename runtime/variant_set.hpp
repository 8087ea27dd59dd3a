// Distinct variants, in the order in which they first came.
#pragma once

#include <span>
#include <unordered_set>
#include <vector>

#include "codegen/variant.hpp"

namespace rudajit {

struct VariantHash {
  std::uint64_t operator()(const Variant& variant) const {
    constexpr std::uint64_t golden_ratio = 0x9e3779b97f4a7c15;
    std::uint64_t mixed = reinterpret_cast<std::uintptr_t>(variant.kernel);
    for (const int value : variant.values) mixed = (mixed * 33) + value;
    return mixed * golden_ratio;
  }
};

class VariantSet {
 public:
  void add(std::span<const Variant> variants) {
    for (const Variant& variant : variants) {
      if (known_.insert(variant).second) list_.push_back(variant);
    }
  }

  [[nodiscard]] const std::vector<Variant>& list() const { return list_; }

 private:
  std::unordered_set<Variant, VariantHash> known_;
  std::vector<Variant> list_;
};

}  // namespace rudajit
