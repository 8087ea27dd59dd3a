// The memory cache: what has been loaded, by variant.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <mutex>
#include <utility>

#include "codegen/variant.hpp"
#include "runtime/fork_guard.hpp"
#include "runtime/stats.hpp"
#include "runtime/variant_set.hpp"

namespace rudajit {

/// Nothing is ever removed, so a hit takes no lock and no allocation: it walks a list that only grows at its head.
/// A table of something else than kernels leaves its hits out of the statistics.
template <class Value, bool CountsHits = true>
class VariantTable {
 public:
  VariantTable() = default;
  VariantTable(const VariantTable&) = delete;
  VariantTable& operator=(const VariantTable&) = delete;
  ~VariantTable() {
    for (const std::atomic<Node*>& head : buckets_) {
      for (const Node* node = head; node != nullptr;) delete std::exchange(node, node->next);
    }
  }

  /// One of the threads that miss calls `load`, and the others wait for it. If it throws, the next call tries again.
  template <class Load>
  const Value& find_or_load(const Variant& variant, const Load& load) {
    std::atomic<Node*>& head = buckets_[VariantHash()(variant) >> (64 - bucket_bits)];
    if (const Node* node = find(head, variant); node != nullptr && node->loaded) {
      if (CountsHits) count_memory_hit();
      return node->value;
    }

    const ForkGuard guard;
    Node& node = find_or_insert(head, variant);
    const std::scoped_lock lock(node.loading);
    if (node.loaded) {
      if (CountsHits) count_memory_hit();
    } else {
      node.value = load();
      node.loaded = true;
    }
    return node.value;
  }

 private:
  static constexpr int bucket_bits = 10;

  struct Node {
    Variant variant;
    Node* next;
    std::atomic<bool> loaded{false};
    Value value{};
    std::mutex loading{};
  };

  static Node* find(Node* node, const Variant& variant) {
    while (node != nullptr && node->variant != variant) node = node->next;
    return node;
  }

  Node& find_or_insert(std::atomic<Node*>& head, const Variant& variant) {
    const std::scoped_lock lock(inserting_);
    if (Node* node = find(head, variant)) return *node;
    head = new Node{.variant = variant, .next = head};
    return *head;
  }

  std::array<std::atomic<Node*>, 1 << bucket_bits> buckets_{};
  std::mutex inserting_;
};

}  // namespace rudajit
