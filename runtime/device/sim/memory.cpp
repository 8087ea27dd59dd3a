#include "runtime/device/sim/memory.hpp"

#include <algorithm>

#include "runtime/device/launch_limits.hpp"
#include "runtime/device/sim/hooks.hpp"

namespace rudajit::sim {
namespace {

std::uintptr_t number(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

std::string deed(Use use, std::size_t bytes) {
  constexpr std::array verbs{"reads ", "writes ", "atomically updates ", "reads "};
  return verbs.at(static_cast<int>(use)) + std::to_string(bytes) + (bytes == 1 ? " byte " : " bytes ");
}

std::size_t offset_in_shared(const Thread& thread, const void* pointer) {
  return number(pointer) - number(thread.block->shared);
}

bool in_bounds(const Thread& thread, std::size_t offset, std::size_t bytes) {
  const Kernel& kernel = thread.grid->kernel;
  const auto within = [&](std::size_t start, std::size_t end) {
    return offset >= start && offset <= end && bytes <= end - offset;
  };
  return within(kernel.dynamic_shared_offset, thread.block->shared_end) ||
         std::ranges::any_of(kernel.shared_variables, [&](const SharedVariable* variable) {
           return within(variable->offset, variable->offset + variable->bytes);
         });
}

std::string describe_shared(const Thread& thread, std::size_t offset) {
  const Kernel& kernel = thread.grid->kernel;
  std::size_t start = kernel.dynamic_shared_offset;
  std::string name = std::to_string(thread.grid->launch.shared_bytes) + " bytes of dynamic shared memory";
  for (const SharedVariable* variable : kernel.shared_variables) {
    if (offset >= kernel.dynamic_shared_offset || variable->offset > offset) break;
    start = variable->offset;
    name = "a shared variable of " + std::to_string(variable->bytes) + " bytes";
  }
  return "at offset " + std::to_string(static_cast<std::ptrdiff_t>(offset - start)) + " of " + name;
}

std::string describe_race(const Block& block, const Access& earlier) {
  constexpr std::array nouns{"read by ", "write by ", "atomic update by ", "read by "};
  return (earlier.time == in_flight ? "before the wait for an asynchronous " : "in a race with the ") +
         (nouns.at(static_cast<int>(earlier.use)) + block.name_of(earlier.agent));
}

u32 shared_address(Thread& thread, const void* pointer) { return offset_in_shared(thread, pointer); }
void* shared_pointer(Thread& thread, u32 address) { return thread.block->shared + address; }

Region& buffer_holding(const Thread& thread, const void* pointer, std::size_t bytes, Use use) {
  GlobalMemory& memory = thread.grid->memory;
  Region* region = memory.find(number(pointer), bytes);
  if (region == nullptr) throw Fault(deed(use, bytes) + memory.describe(number(pointer)) + ", outside every buffer");
  return *region;
}

bool overlaps_earlier_launches(const Thread& thread) {
  return starts_early(thread.grid->launch) && !thread.view.follows(thread.block->earlier_launches(), 1);
}

[[noreturn]] void refuse_as_early(const Thread& thread, const void* pointer, std::size_t bytes, Use use) {
  throw Fault(deed(use, bytes) + thread.grid->memory.describe(number(pointer)) +
              ", before waiting for earlier launches");
}

void prefetch(Thread& thread, const void* from, int bytes) {
  constexpr int chunk_bytes = 16;
  if (bytes < 0 || bytes % chunk_bytes != 0) throw Fault("prefetches " + std::to_string(bytes) + " bytes");
  check_alignment(from, chunk_bytes, "a prefetch");
  buffer_holding(thread, from, bytes, Use::read);
}

// Whatever these launches did, in another program an earlier one could be using any buffer.
void check_global(Thread& thread, const void* pointer, std::size_t bytes, Use use) {
  Region& buffer = buffer_holding(thread, pointer, bytes, use);
  if (buffer.of_kernel && !changes(use)) return;
  if (overlaps_earlier_launches(thread)) refuse_as_early(thread, pointer, bytes, use);
  if (changes(use)) buffer.written.add(number(pointer), bytes);
}

void check_any(Thread& thread, const void* pointer, std::size_t bytes, Use use) {
  if (thread.fiber->holds(pointer)) return;
  const std::vector<std::byte>& storage = thread.block->storage;
  if (number(pointer) - number(storage.data()) < storage.size()) {
    check_shared(thread, pointer, bytes, use);
  } else {
    check_global(thread, pointer, bytes, use);
  }
}

void access(Thread& thread, const void* pointer, u64 bytes, int alignment, int writes, int is_volatile) {
  if (bytes == 0) return;
  if (--thread.turn_left == 0) yield(thread);
  check_alignment(pointer, alignment, "its type");
  if (is_volatile != 0) {
    check_any(thread, pointer, bytes, writes != 0 ? Use::atomic : Use::poll);
  } else {
    check_any(thread, pointer, bytes, writes != 0 ? Use::write : Use::read);
  }
}

void atomic(Thread& thread, void* pointer, int bytes) {
  yield(thread);
  check_alignment(pointer, bytes, "an atomic operation");
  check_any(thread, pointer, bytes, Use::atomic);
}

/// Which flag a fence goes with is not known here, so every fence follows all the earlier ones of its block.
void fence(Thread& thread) {
  thread.block->fences.release(thread.view);
  thread.view.known = thread.block->fences.publish();
}

void proxy_fence(Thread& thread) { thread.block->proxy_fences.release(thread.view); }

void wait_for_earlier_launches(Thread& thread) { thread.block->end_of_earlier_launches.acquire(thread.view); }

}  // namespace

void check_copy_source(Thread& thread, const void* pointer, std::size_t bytes) {
  const Region& buffer = buffer_holding(thread, pointer, bytes, Use::read);
  if (overlaps_earlier_launches(thread) && buffer.written.meets(number(pointer), bytes)) {
    refuse_as_early(thread, pointer, bytes, Use::read);
  }
}

void check_shared(Thread& thread, const void* pointer, std::size_t bytes, const Access& access) {
  Block& block = *thread.block;
  const std::size_t offset = offset_in_shared(thread, pointer);
  const auto fault = [&](const std::string& reason) {
    return Fault(deed(access.use, bytes) + describe_shared(thread, offset) + ", " + reason);
  };
  if (!in_bounds(thread, offset, bytes)) throw fault("out of bounds");
  if (const auto earlier = block.shadow.record(offset, bytes, access, thread.view)) {
    throw fault(describe_race(block, *earlier));
  }
  if (!access.async_proxy || access.use != Use::read) return;
  if (const auto write = block.shadow.unfenced_write(offset, bytes, block.proxy_fences.gathered())) {
    throw fault("with no proxy fence after the write by " + block.name_of(write->agent));
  }
}

void check_shared(Thread& thread, const void* pointer, std::size_t bytes, Use use) {
  check_shared(thread, pointer, bytes, {.time = thread.view.time, .agent = thread.view.agent, .use = use});
}

void check_alignment(const void* pointer, std::size_t alignment, const char* needed_by) {
  if ((number(pointer) & (alignment - 1)) == 0) return;
  throw Fault("makes a misaligned access: " + std::string(needed_by) + " needs a multiple of " +
              std::to_string(alignment) + " bytes, and the address is " + std::to_string(number(pointer) % alignment) +
              " past one");
}

Imports memory_calls() {
  return {RUDAJIT_SIM_CALL(access),         RUDAJIT_SIM_CALL(prefetch),
          RUDAJIT_SIM_CALL(shared_address), RUDAJIT_SIM_CALL(shared_pointer),
          RUDAJIT_SIM_CALL(atomic),         RUDAJIT_SIM_CALL(fence),
          RUDAJIT_SIM_CALL(proxy_fence),    RUDAJIT_SIM_CALL(wait_for_earlier_launches)};
}

}  // namespace rudajit::sim
