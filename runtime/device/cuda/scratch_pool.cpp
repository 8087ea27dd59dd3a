#include "runtime/device/cuda/scratch_pool.hpp"

#include <algorithm>
#include <array>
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

ScratchPool::~ScratchPool() {
  for (const auto& slot : slots_) {
    slot->state = State::gone;
    slot->memory.reset();
  }
}

std::span<std::shared_ptr<ScratchPool::Slot>> ScratchPool::recent() {
  thread_local std::array<std::shared_ptr<Slot>, 8> slots;
  return slots;
}

void* ScratchPool::take(std::size_t bytes, CUstream stream) {
  const Capture capture = capture_on(*context_.driver, stream);
  const Owner owner = owner_of(stream, capture);
  if (void* memory = reuse(owner, bytes)) return memory;

  if (!capture.active) make_room(owner);
  auto [memory, size] = take_abandoned(bytes);
  if (!memory) {
    size = generous(bytes);
    memory = context_.allocate(size);
  }
  const std::shared_ptr<Slot> slot(
      new Slot{this, owner, memory.get(), size, capture.active ? tie_to(capture.graph) : nullptr, memory});
  const std::scoped_lock lock(mutex_);
  return remember(slots_.emplace_back(slot));
}

void ScratchPool::give_back(void* memory) noexcept {
  const auto release = [&](const std::shared_ptr<Slot>& slot) {
    return slot && slot->pool == this && slot->address == memory && slot->change(State::taken, State::idle);
  };
  if (std::ranges::any_of(recent(), release)) return;
  const std::scoped_lock lock(mutex_);
  std::ranges::any_of(slots_, release);
}

// Freeing waits for the GPU, so it happens after the lock is let go.
template <class Predicate>
void ScratchPool::free_idle(const Predicate& unwanted) {
  std::vector<Buffer> freed;
  const std::scoped_lock lock(mutex_);
  for (const auto& slot : slots_) {
    if (unwanted(*slot) && slot->change(State::idle, State::gone)) freed.push_back(std::move(slot->memory));
  }
  std::erase_if(slots_, [](const auto& slot) { return !slot->memory; });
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
bool ScratchPool::claim(Slot& slot, const Owner& owner, std::size_t bytes) const {
  return slot.pool == this && slot.owner == owner && slot.bytes >= bytes && slot.change(State::idle, State::taken);
}

void* ScratchPool::remember(const std::shared_ptr<Slot>& slot) {
  std::shift_right(recent().begin(), recent().end(), 1);
  recent().front() = slot;
  slot->last_use = ++clock_;
  ++clock_;
  return slot->address;
}

void* ScratchPool::reuse(const Owner& owner, std::size_t bytes) {
  for (const auto& slot : recent()) {
    if (!slot || !claim(*slot, owner, bytes)) continue;
    slot->last_use.store(clock_.load(std::memory_order_relaxed), std::memory_order_relaxed);
    return slot->address;
  }
  const std::scoped_lock lock(mutex_);
  for (const auto& slot : slots_) {
    if (claim(*slot, owner, bytes)) return remember(slot);
  }
  return nullptr;
}

// Freeing waits for the GPU, which a capture had better not do, so a new graph takes over what an old one left.
std::pair<Buffer, std::size_t> ScratchPool::take_abandoned(std::size_t bytes) {
  const std::scoped_lock lock(mutex_);
  const auto left = std::ranges::find_if(slots_, [&](const auto& slot) {
    return slot->is_abandoned() && slot->bytes >= bytes && slot->change(State::idle, State::gone);
  });
  if (left == slots_.end()) return {};
  std::pair taken{std::move((*left)->memory), (*left)->bytes};
  slots_.erase(left);
  return taken;
}

void ScratchPool::make_room(const Owner& owner) {
  free_idle([&](const Slot& slot) { return slot.owner == owner; });
  free_idle([&](const Slot& slot) {
    const auto age = [](const Slot& each) { return std::pair(each.last_use.load(), &each); };
    const auto newer = std::ranges::count_if(
        slots_, [&](const auto& other) { return !other->owner.captured && age(*other) > age(slot); });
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
