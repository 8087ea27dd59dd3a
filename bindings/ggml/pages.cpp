#include "pages.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <fstream>
#include <limits>
#include <string>
#include <utility>

namespace rudajit::ggml {
namespace {

// Looking a mapping up takes as long as packing a small tensor.
constexpr std::size_t bytes_per_lookup = std::size_t{2} << 20;

struct Range {
  [[nodiscard]] bool holds(Range inner) const { return start <= inner.start && inner.end <= end; }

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
    if (range.holds(inner) && permissions.ends_with('s')) return range;
    maps.ignore(std::numeric_limits<std::streamsize>::max(), '\n');
  }
  return {};
}

}  // namespace

void release_pages(std::span<const std::byte> bytes) { release_range(range_of(bytes)); }

void SourceMapping::read_once(std::span<const std::byte> bytes, const std::function<void()>& read) {
  std::unique_lock lock(mutex_);
  unreleased_.push_back(bytes);
  unreleased_bytes_ += bytes.size();
  if (last_start_ && unreleased_bytes_ < bytes_per_lookup) {
    lock.unlock();
    read();
    return;
  }
  const auto batch = std::exchange(unreleased_, {});
  unreleased_bytes_ = 0;
  const Range mapping = shared_mapping_around(range_of(bytes));
  if (std::exchange(last_start_, mapping.start) != mapping.start) release_range(mapping);
  lock.unlock();
  read();
  // Only this mapping is known to be shared now: the others' addresses may since have been put to another use.
  for (const auto part : batch) {
    if (mapping.holds(range_of(part))) release_pages(part);
  }
}

}  // namespace rudajit::ggml
