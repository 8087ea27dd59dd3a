// The memory that simulated kernels may touch, apart from their stacks and shared memory.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <string>

namespace rudajit::sim {

/// The smallest range of addresses that holds all that were added.
class Extent {
 public:
  void add(std::uintptr_t address, std::size_t bytes) {
    begin_ = std::min(begin_, address);
    end_ = std::max(end_, address + bytes);
  }
  [[nodiscard]] bool meets(std::uintptr_t address, std::size_t bytes) const {
    return address < end_ && address + bytes > begin_;
  }

 private:
  std::uintptr_t begin_ = UINTPTR_MAX;
  std::uintptr_t end_ = 0;
};

struct Region {
  std::uintptr_t begin = 0;
  std::size_t bytes = 0;
  bool of_kernel = false;  ///< its arguments or tables, which it may read at any time
  Extent written{};        ///< by launches that the host has not waited for

  [[nodiscard]] bool holds(std::uintptr_t address, std::size_t count) const {
    return address - begin <= bytes && count <= bytes - (address - begin);
  }
};

class GlobalMemory {
 public:
  /// A region that begins there already is resized.
  Region& add(const void* begin, std::size_t bytes);
  void remove(const void* begin);

  /// Null unless one region holds all the bytes.
  Region* find(std::uintptr_t address, std::size_t bytes) {
    for (Region* region : recent_) {
      if (region != nullptr && region->holds(address, bytes)) return region;
    }
    return search(address, bytes);
  }

  /// Such as "at offset 4096 of a buffer of 4096 bytes".
  [[nodiscard]] std::string describe(std::uintptr_t address) const;

  void synchronize();

 private:
  Region* search(std::uintptr_t address, std::size_t bytes);

  std::map<std::uintptr_t, Region> regions_;
  std::array<Region*, 4> recent_{};
  std::size_t searches_ = 0;
};

}  // namespace rudajit::sim
