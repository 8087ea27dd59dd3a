#include "pages.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <fstream>
#include <limits>
#include <string>

namespace rudajit::ggml {
namespace {

struct Range {
  std::uintptr_t start = 0;
  std::uintptr_t end = 0;
};

Range range_of(std::span<const std::byte> bytes) {
  const auto start = reinterpret_cast<std::uintptr_t>(bytes.data());
  return {start, start + bytes.size()};
}

void release_range(Range range) {
  const auto page = static_cast<std::uintptr_t>(getpagesize());
  const std::uintptr_t first = (range.start + page - 1) / page * page;
  const std::uintptr_t end = range.end / page * page;
  // It fails for locked pages, which are meant to stay.
  if (first < end) madvise(reinterpret_cast<void*>(first), end - first, MADV_DONTNEED);  // NOLINT(*-no-int-to-ptr)
}

/// Empty where there is none.
Range shared_mapping_around(Range inner) {
  std::ifstream maps("/proc/self/maps");
  Range range;
  char dash = 0;
  std::string permissions;
  while (maps >> std::hex >> range.start >> dash >> range.end >> permissions && range.start <= inner.start) {
    if (inner.end <= range.end && permissions.ends_with('s')) return range;
    maps.ignore(std::numeric_limits<std::streamsize>::max(), '\n');
  }
  return {};
}

}  // namespace

void release_pages(std::span<const std::byte> bytes) { release_range(range_of(bytes)); }

void SourceMapping::read_once(std::span<const std::byte> bytes, const std::function<void()>& read) {
  const Range mapping = shared_mapping_around(range_of(bytes));
  const bool shared = mapping.end != 0;
  if (shared && last_start_.exchange(mapping.start) != mapping.start) release_range(mapping);
  read();
  if (shared) release_pages(bytes);
}

}  // namespace rudajit::ggml
