// Scratch memory on a GPU.
//
// A buffer belongs to one stream, so the next call on that stream may take it while the last one's kernels still run.
// Under capture it belongs to the stream in that capture, and lives as long as the graph. Allocation nodes would do
// that too, but they cost microseconds at each replay and keep neighbouring kernels from overlapping.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <utility>
#include <vector>

#include "runtime/device/cuda/context.hpp"

namespace rudajit {

class ScratchPool {
 public:
  /// Nothing tells us when a caller's stream is destroyed, so the buffers used longest ago go beyond this many.
  static constexpr std::size_t max_eager_buffers = 64;

  explicit ScratchPool(const Context& context) : context_(context) {}
  ScratchPool(const ScratchPool&) = delete;
  ScratchPool& operator=(const ScratchPool&) = delete;
  ~ScratchPool();

  /// The context must be current.
  void* take(std::size_t bytes, CUstream stream);
  void give_back(void* memory) noexcept;

  /// Frees the buffers of graphs that are gone. The driver tells of that on a thread that may not call it.
  void free_abandoned();

 private:
  struct Owner {
    bool captured = false;
    std::uint64_t capture = 0;
    std::uint64_t stream = 0;
    bool operator==(const Owner&) const = default;
  };

  using Flag = std::shared_ptr<std::atomic<bool>>;

  enum class State : std::uint8_t { idle, taken, gone };

  /// Only `state` and `last_use` change without the lock.
  struct alignas(128) Slot {
    const ScratchPool* pool;
    Owner owner;
    void* address;
    std::size_t bytes;
    Flag abandoned;  ///< of a captured slot: its graph is gone
    Buffer memory;   ///< empty once the slot is gone
    std::atomic<State> state{State::taken};
    std::atomic<std::uint64_t> last_use{0};

    [[nodiscard]] bool is_abandoned() const { return abandoned && *abandoned; }
    bool change(State from, State to) { return state.compare_exchange_strong(from, to); }
  };

  /// The slots that this thread took last, of any pool. A warm call finds its own here, with no lock.
  static std::span<std::shared_ptr<Slot>> recent();

  [[nodiscard]] Owner owner_of(CUstream stream, const Capture& capture) const;
  bool claim(Slot& slot, const Owner& owner, std::size_t bytes) const;
  void* remember(const std::shared_ptr<Slot>& slot);
  void* reuse(const Owner& owner, std::size_t bytes);
  std::pair<Buffer, std::size_t> take_abandoned(std::size_t bytes);
  void make_room(const Owner& owner);
  [[nodiscard]] Flag tie_to(CUgraph graph) const;
  template <class Predicate>
  void free_idle(const Predicate& unwanted);

  Context context_;
  std::mutex mutex_;
  std::vector<std::shared_ptr<Slot>> slots_;
  /// Moves on only under the lock, so that warm calls share no line that is written.
  std::atomic<std::uint64_t> clock_{0};
};

}  // namespace rudajit
