#include "runtime/ops/host/weight_memory.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <utility>

#include "common/base.hpp"
#include "runtime/device/cpu/host_memory.hpp"

namespace rudajit::host {
namespace {

// Below the least, whole pages would waste memory. Above the most, a weight fills huge pages of its own.
constexpr std::size_t least_shared_pages = 32;
constexpr std::size_t most_shared_bytes = std::size_t{16} << 20;
constexpr std::size_t region_bytes = 4 * most_shared_bytes;

}  // namespace

Buffer allocate_weight(std::size_t bytes) {
  const auto page = static_cast<std::size_t>(getpagesize());
  if (bytes < least_shared_pages * page || bytes > most_shared_bytes) return allocate_host(bytes);

  // A region's addresses are handed out once, and it lives as long as any of its weights.
  thread_local std::weak_ptr<std::byte> current;
  thread_local std::size_t used = 0;
  const std::size_t size = round_up(bytes, page);
  Buffer region = current.lock();
  if (!region || used + size > region_bytes) {
    current = region = allocate_host(region_bytes);
    used = 0;
  }
  std::byte* first = region.get() + std::exchange(used, used + size);
  return {first, [region, size](std::byte* memory) { madvise(memory, size, MADV_DONTNEED); }};
}

}  // namespace rudajit::host
