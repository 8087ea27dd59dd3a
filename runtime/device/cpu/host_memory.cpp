#include "runtime/device/cpu/host_memory.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <limits>
#include <string>

#include "common/base.hpp"
#include "rudajit/error.hpp"

namespace rudajit {
namespace {

constexpr std::size_t alignment = 256;
constexpr std::size_t huge_page = std::size_t{2} << 20;

[[noreturn]] void out_of_memory(std::size_t bytes) {
  throw Error("cannot allocate " + std::to_string(bytes) + " bytes of host memory");
}

Buffer allocate_small(std::size_t bytes) {
  void* memory = nullptr;
  if (posix_memalign(&memory, alignment, std::max<std::size_t>(bytes, 1)) != 0) out_of_memory(bytes);
  return {static_cast<std::byte*>(memory), std::free};
}

/// Maps a huge page too much and trims both ends. The last partial huge page thus stays on small ones.
Buffer allocate_large(std::size_t bytes) {
  if (bytes > std::numeric_limits<std::ptrdiff_t>::max()) out_of_memory(bytes);
  const std::size_t kept = round_up(bytes, getpagesize());
  void* mapped = mmap(nullptr, kept + huge_page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) out_of_memory(bytes);
  const std::size_t lead = -reinterpret_cast<std::uintptr_t>(mapped) % huge_page;
  std::byte* memory = static_cast<std::byte*>(mapped) + lead;
  if (lead != 0) munmap(mapped, lead);
  munmap(memory + kept, huge_page - lead);
  madvise(memory, kept, MADV_HUGEPAGE);
  return {memory, [kept](std::byte* start) { munmap(start, kept); }};
}

}  // namespace

Buffer allocate_host(std::size_t bytes) { return bytes < huge_page ? allocate_small(bytes) : allocate_large(bytes); }

}  // namespace rudajit
