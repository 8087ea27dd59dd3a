// Scratch memory for a device whose calls finish before they return: one buffer for each Scratch that has been alive
// at once, grown to the largest request. Not thread-safe.
#pragma once

#include <algorithm>
#include <vector>

#include "runtime/device/backend.hpp"

namespace rudajit {

class ScratchSlots {
 public:
  void* take(std::size_t bytes, Backend& backend) {
    const auto idle = std::ranges::find(slots_, false, &Slot::taken);
    Slot& slot = idle == slots_.end() ? slots_.emplace_back() : *idle;
    if (slot.bytes < bytes) {
      slot = {};
      slot = {.memory = backend.allocate(bytes), .bytes = bytes};
    }
    slot.taken = true;
    return slot.memory.get();
  }

  void give_back(const void* memory) noexcept {
    for (Slot& slot : slots_) {
      if (slot.memory.get() == memory) slot.taken = false;
    }
  }

 private:
  struct Slot {
    Buffer memory;
    std::size_t bytes = 0;
    bool taken = false;
  };

  std::vector<Slot> slots_;
};

}  // namespace rudajit
