#include "runtime/device/sim/global_memory.hpp"

#include <sstream>

namespace rudajit::sim {

Region& GlobalMemory::add(const void* begin, std::size_t bytes) {
  const auto address = reinterpret_cast<std::uintptr_t>(begin);
  Region& region = regions_[address];
  region.begin = address;
  region.bytes = bytes;
  return region;
}

void GlobalMemory::remove(const void* begin) {
  regions_.erase(reinterpret_cast<std::uintptr_t>(begin));
  recent_ = {};
}

Region* GlobalMemory::search(std::uintptr_t address, std::size_t bytes) {
  const auto after = regions_.upper_bound(address);
  if (after == regions_.begin()) return nullptr;
  Region& region = std::prev(after)->second;
  if (!region.holds(address, bytes)) return nullptr;
  return recent_[searches_++ % recent_.size()] = &region;
}

std::string GlobalMemory::describe(std::uintptr_t address) const {
  std::uintptr_t least_distance = std::uintptr_t{1} << 20;  // anything further off is probably no relation
  const Region* nearest = nullptr;
  for (const auto& [begin, region] : regions_) {
    const std::uintptr_t distance =
        address < begin ? begin - address : address - std::min(address, begin + region.bytes);
    if (distance >= least_distance) continue;
    least_distance = distance;
    nearest = &region;
  }
  std::ostringstream text;
  if (nearest == nullptr) {
    text << "at address 0x" << std::hex << address;
  } else {
    text << "at offset " << static_cast<std::intptr_t>(address - nearest->begin) << " of a buffer of " << nearest->bytes
         << " bytes";
  }
  return text.str();
}

void GlobalMemory::synchronize() {
  for (auto& [begin, region] : regions_) region.written = {};
}

}  // namespace rudajit::sim
