#include "runtime/device/sim/machine.hpp"

namespace rudajit::sim {
namespace {

/// Room for aligning, and beyond that a margin in which an overrun is still known to be one of shared memory.
constexpr std::size_t spare_shared_bytes = 4 * shared_alignment;

std::byte* aligned(std::byte* memory) {
  return memory + (-reinterpret_cast<std::uintptr_t>(memory) % shared_alignment);
}

/// The most that the launch bounds allow, which is what a kernel that hands registers over is given.
int registers_at_launch(const Export& kernel) {
  constexpr int register_file = 65536;
  return std::min(
      256, register_file / (round_up(kernel.max_threads, warp_size) * std::max(1, kernel.blocks_per_sm)) / 8 * 8);
}

std::array<u32, 3> index_in(const std::array<u32, 3>& grid, u64 number) {
  return {static_cast<u32>(number % grid[0]), static_cast<u32>(number / grid[0] % grid[1]),
          static_cast<u32>(number / grid[0] / grid[1])};
}

}  // namespace

Block::Block(Grid& grid, u64 number)
    : index(index_in(grid.launch.grid, number)),
      threads(grid.launch.threads),
      warps(divide_up(threads.size(), warp_size)),
      live_threads(grid.launch.threads),
      shared_end(grid.kernel.dynamic_shared_offset + grid.launch.shared_bytes),
      storage(shared_end + spare_shared_bytes, std::byte{poison_byte}),
      shared(aligned(storage.data())),
      shadow(shared_end) {
  const auto nothing = std::make_shared<const Clock>();
  for (int i = 0; i < live_threads; ++i) {
    Thread& thread = threads[i];
    thread.index = i;
    thread.warp = &warps[i / warp_size];
    thread.block = this;
    thread.grid = &grid;
    thread.view = {.agent = static_cast<Agent>(i), .known = nothing};
    thread.warp->lanes = std::span(threads).subspan(i - thread.lane(), thread.lane() + 1);
    thread.warp->live |= 1U << thread.lane();
  }
  for (Warp& warp : warps) warp.registers = registers_at_launch(grid.kernel.exported);
  end_of_earlier_launches.release(earlier_launches(), 1);
  end_of_earlier_launches.publish();
}

std::string Block::name_of(Agent agent) const {
  return agent < threads.size() ? "thread " + std::to_string(agent) : "an asynchronous copy";
}

}  // namespace rudajit::sim
