// The state of a simulated launch: a grid of blocks of warps of threads.
//
// One launch runs at a time, on the calling thread. The files beside this one each give meaning to a few of the
// calls of sim/calls.hpp, as functions of the calling Thread that throw Fault.
#pragma once

#include <array>
#include <deque>
#include <map>
#include <memory>
#include <random>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "runtime/device/backend.hpp"
#include "runtime/device/sim/clock.hpp"
#include "runtime/device/sim/fiber.hpp"
#include "runtime/device/sim/global_memory.hpp"
#include "runtime/device/sim/kernel.hpp"
#include "runtime/device/sim/shadow.hpp"

namespace rudajit::sim {

inline constexpr int warp_size = 32;
inline constexpr u32 all_lanes = ~u32{0};
/// Fills memory that nothing has written. It is a NaN in every float type.
inline constexpr int poison_byte = 0xff;
inline constexpr u32 poison_word = ~u32{0};
/// Of a block's shared memory and of its dynamic part. The first this many bytes are unused, as on sm_80 and later.
inline constexpr std::size_t shared_alignment = 1024;

/// What a thread did wrong, worded to follow its name.
class Fault : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct Thread;
struct Warp;
struct Block;
struct Grid;

/// What threads can wait for.
struct Waitable {
  /// Worded to follow "waits for ever".
  [[nodiscard]] virtual std::string describe(const Thread& waiter) const = 0;
  std::vector<Thread*> waiters;

 protected:
  ~Waitable() = default;
};

struct Barrier final : Waitable {
  [[nodiscard]] std::string describe(const Thread& waiter) const override;

  int votes = 0;
  SyncPoint order;
};

struct MBarrier final : Waitable {
  [[nodiscard]] std::string describe(const Thread& waiter) const override;

  int expected = 0;
  int arrived = 0;
  unsigned phases_done = 0;
  SyncPoint order;
  Agent copier = 0;  ///< stands for the asynchronous copies that report here
  Time copies = 0;
};

struct RegisterPool final : Waitable {
  [[nodiscard]] std::string describe(const Thread& waiter) const override;

  int count = 0;
};

/// One lane's part in an instruction that lanes execute together.
struct Collective {
  const char* name = nullptr;
  /// Runs once, when all have come, and sets their results.
  void (*compute)(Warp& warp, u32 lanes) = nullptr;
  u32 mask = all_lanes;
  std::array<int, 3> uniform{};  ///< operands in which the lanes must agree
  Words a{};
  Words b{};
  Words result{};
  const void* pointer = nullptr;
};

/// Asynchronous operations, which are committed in groups and waited for by the number of groups left running.
template <class Operation>
class Groups {
 public:
  Operation& add() { return running_.emplace_back(committed_, Operation{}).second; }
  void commit() { ++committed_; }
  [[nodiscard]] bool empty() const { return running_.empty(); }

  template <class Land>
  void wait(int groups_left, const Land& land) {
    auto next = running_.begin();
    for (; next != running_.end() && next->first < committed_ - groups_left; ++next) land(next->second);
    running_.erase(running_.begin(), next);
  }

  /// Also for those that are not committed.
  template <class Land>
  void wait_for_all(const Land& land) {
    wait(-1, land);
  }

 private:
  std::vector<std::pair<i64, Operation>> running_;
  i64 committed_ = 0;
};

/// One warp's part of a wgmma that has not been waited for.
struct Wgmma {
  Element type;
  std::size_t columns;
  std::size_t b_offset;
  bool by_rows;
  bool adds;
  std::array<Words, warp_size> a;
  std::array<float*, warp_size> sums;
};

struct Thread {
  int index = 0;  ///< in its block
  Warp* warp = nullptr;
  Block* block = nullptr;
  Grid* grid = nullptr;
  std::unique_ptr<Fiber> fiber;
  Viewpoint view;
  int turn_left = 0;  ///< accesses until it lets others run
  const Waitable* waits_for = nullptr;
  const char* line = "";  ///< of its last call
  bool ended = false;

  Collective collective;
  int barrier_votes = 0;
  Groups<std::size_t> copies;  ///< where in shared memory its cp.async are in flight

  [[nodiscard]] int lane() const { return index % warp_size; }
};

struct Warp final : Waitable {
  [[nodiscard]] std::string describe(const Thread& waiter) const override;

  std::span<Thread> lanes;
  u32 live = 0;
  u32 waiting = 0;
  bool wgmma_fenced = false;
  Groups<Wgmma> wgmmas;
  int registers = 0;  ///< of each lane
};

/// Its agents are its threads, then the launches before this one, then its mbarriers' copiers.
struct Block {
  Block(Grid& grid, u64 number);

  /// Such as "thread 5".
  [[nodiscard]] std::string name_of(Agent agent) const;
  [[nodiscard]] Agent earlier_launches() const { return static_cast<Agent>(threads.size()); }

  std::array<u32, 3> index;
  std::vector<Thread> threads;
  std::vector<Warp> warps;
  int live_threads;

  std::size_t shared_end;  ///< the offset just past the dynamic part
  std::vector<std::byte> storage;
  std::byte* shared;
  Shadow shadow;

  Barrier barrier;
  RegisterPool spare_registers;
  std::map<const void*, MBarrier> mbarriers;
  SyncPoint fences;
  SyncPoint proxy_fences;
  SyncPoint end_of_earlier_launches;
  SyncPoint ends;  ///< gathers what its threads knew when they ended
};

struct Grid {
  const Kernel& kernel;
  const Launch& launch;
  const void* arguments;
  GlobalMemory& memory;
  std::minstd_rand random;

  std::deque<Thread*> ready{};
  std::size_t yields = 0;
  std::string fault{};
};

/// The thread whose fiber is running.
inline Thread* running_thread = nullptr;

/// Runs the whole grid. Throws Error, naming the kernel and the thread at fault.
void run_grid(Grid& grid, int processors);

/// Suspends the thread until `wake` is called on what it waits for.
void wait_for(Thread& thread, Waitable& waitable);
/// Makes the waiters ready, warp by warp in a seeded order.
void wake(Grid& grid, Waitable& waitable);
/// Lets every other ready thread run first.
void yield(Thread& thread);

}  // namespace rudajit::sim
