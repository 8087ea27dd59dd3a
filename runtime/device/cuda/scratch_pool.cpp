#include "runtime/device/cuda/scratch_pool.hpp"

#include <algorithm>
#include <bit>

#include "common/base.hpp"

namespace rudajit {
namespace {

constexpr std::size_t least_bytes = std::size_t{1} << 20;

/// Growing waits for the GPU, so sizes go in steps: four to each doubling.
std::size_t generous(std::size_t bytes) {
  return std::max(bytes, round_up(bytes, std::max(least_bytes, std::bit_floor(bytes) / 4)));
}

}  // namespace

void* ScratchPool::take(std::size_t bytes, CUstream stream) {
  const Capture capture = capture_on(*context_.driver, stream);
  const Owner owner = owner_of(stream, capture);
  if (void* memory = reuse(owner, bytes)) return memory;

  if (!capture.active) make_room(owner);
  Slot slot = take_abandoned(bytes);
  if (!slot.memory) slot = {.memory = context_.allocate(generous(bytes)), .bytes = generous(bytes)};
  slot.owner = owner;
  if (capture.active) slot.abandoned = tie_to(capture.graph);
  const std::scoped_lock lock(mutex_);
  slot.last_use = ++uses_;
  return slots_.emplace_back(std::move(slot)).memory.get();
}

void ScratchPool::give_back(void* memory) noexcept {
  const std::scoped_lock lock(mutex_);
  for (Slot& slot : slots_) {
    if (slot.memory.get() == memory) slot.taken = false;
  }
}

// Freeing waits for the GPU, so it happens after the lock is let go.
template <class Predicate>
void ScratchPool::free_idle(const Predicate& unwanted) {
  std::vector<Buffer> freed;
  const std::scoped_lock lock(mutex_);
  for (Slot& slot : slots_) {
    if (!slot.taken && unwanted(slot)) freed.push_back(std::move(slot.memory));
  }
  std::erase_if(slots_, [](const Slot& slot) { return !slot.memory; });
}

void ScratchPool::free_abandoned() {
  free_idle([](const Slot& slot) { return slot.is_abandoned(); });
}

// A handle does not identify a stream: a new one may get a destroyed one's, and CU_STREAM_PER_THREAD is another stream
// on each thread. Under capture the id is not asked for, since not every driver allows that.
ScratchPool::Owner ScratchPool::owner_of(CUstream stream, const Capture& capture) const {
  if (capture.active) {
    thread_local const char this_thread = 0;
    const void* identity = stream == CU_STREAM_PER_THREAD ? static_cast<const void*>(&this_thread) : stream;
    return {.captured = true, .capture = capture.id, .stream = reinterpret_cast<std::uintptr_t>(identity)};
  }
  unsigned long long id = 0;
  context_.driver->get_stream_id(stream, &id);
  return {.stream = id};
}

// Two host threads may be in calls on one stream at once, with their launches interleaved. Each has its own slot.
void* ScratchPool::reuse(const Owner& owner, std::size_t bytes) {
  const std::scoped_lock lock(mutex_);
  for (Slot& slot : slots_) {
    if (slot.owner != owner || slot.taken || slot.bytes < bytes) continue;
    slot.taken = true;
    slot.last_use = ++uses_;
    return slot.memory.get();
  }
  return nullptr;
}

// Freeing waits for the GPU, which a capture had better not do, so a new graph takes over what an old one left.
ScratchPool::Slot ScratchPool::take_abandoned(std::size_t bytes) {
  const std::scoped_lock lock(mutex_);
  const auto left = std::ranges::find_if(
      slots_, [&](const Slot& slot) { return !slot.taken && slot.is_abandoned() && slot.bytes >= bytes; });
  if (left == slots_.end()) return {};
  Slot slot{.memory = std::move(left->memory), .bytes = left->bytes};
  slots_.erase(left);
  return slot;
}

void ScratchPool::make_room(const Owner& owner) {
  free_idle([&](const Slot& slot) { return slot.owner == owner; });
  free_idle([&](const Slot& slot) {
    const auto newer = std::ranges::count_if(
        slots_, [&](const Slot& other) { return !other.owner.captured && other.last_use > slot.last_use; });
    return !slot.owner.captured && std::cmp_greater_equal(newer + 1, max_eager_buffers);
  });
}

// Instances and clones of the graph take references of their own, and keep them until their launches end.
ScratchPool::Flag ScratchPool::tie_to(CUgraph graph) const {
  const Driver& driver = *context_.driver;
  const auto on_last_release = [](void* held) {
    const std::unique_ptr<Flag> flag(static_cast<Flag*>(held));
    **flag = true;
  };
  Flag abandoned = std::make_shared<std::atomic<bool>>(false);
  auto held = std::make_unique<Flag>(abandoned);
  CUuserObject object = nullptr;
  driver.create_user_object(&object, held.get(), on_last_release, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
  const std::shared_ptr<void> own_reference(held.release(),
                                            [&](void* /*held*/) { driver.release_user_object.unchecked(object, 1); });
  driver.retain_in_graph(graph, object, 1, 0);
  return abandoned;
}

}  // namespace rudajit
