#include "runtime/device/sim/sim_backend.hpp"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>
#include <mutex>

#include "codegen/environment.hpp"
#include "rudajit/error.hpp"
#include "runtime/device/cpu/host_memory.hpp"
#include "runtime/device/launch_limits.hpp"
#include "runtime/device/scratch_slots.hpp"
#include "runtime/device/sim/machine.hpp"
#include "runtime/device/synchronous_backend.hpp"
#include "runtime/ops/tensor_checks.hpp"
#include "runtime/variant_table.hpp"

namespace rudajit {
namespace {

/// On each side of a buffer, so that a short overrun cannot land in a neighbour.
constexpr std::size_t margin_bytes = 4096;
/// Few, so that small problems already get split and take several waves.
constexpr int multiprocessors = 5;
constexpr int max_static_shared_bytes = 48 * 1024;

/// All simulated devices are one machine, which does one thing at a time.
class Machine {
  struct State {
    std::recursive_mutex mutex;
    sim::GlobalMemory memory;
    ScratchSlots scratch;
  };

  static State& state() {
    static State& state = *new State;
    return state;
  }

  ForkGuard guard_;
  std::scoped_lock<std::recursive_mutex> lock_{state().mutex};

 public:
  sim::GlobalMemory& memory = state().memory;
  ScratchSlots& scratch = state().scratch;
};

unsigned seed() {
  const std::string text = environment("RUDAJIT_SIM_SEED");
  unsigned value = 0;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, value).ptr != end) {
    throw ArgumentError("RUDAJIT_SIM_SEED: got \"" + text + "\", but it takes a whole number");
  }
  return value;
}

constexpr std::size_t most_quarantined_bytes = std::size_t{1} << 20;

/// Holds the latest freed buffers back from the allocator, so that a stale pointer does not land in live memory.
void quarantine(const Buffer& freed, const Machine& /*locked*/) {
  static auto& held = *new std::array<Buffer, 32>;
  static std::size_t next = 0;
  held[next++ % held.size()] = freed;
}

/// Host arrays as the simulator's memory. Regions may not meet, so arrays that overlap become one.
class Loan {
 public:
  explicit Loan(std::span<const TensorView* const> arrays) {
    std::vector<AddressRange> ranges;
    for (const TensorView* array : arrays) {
      if (!is_empty(*array)) ranges.push_back(range_of(*array));
    }
    std::erase_if(ranges, [&](AddressRange range) { return machine_.memory.find(range.first, 1) != nullptr; });
    std::ranges::sort(ranges, {}, &AddressRange::first);
    for (auto next = ranges.begin(); next != ranges.end();) {
      AddressRange whole = *next;
      for (++next; next != ranges.end() && next->first < whole.end; ++next) whole.end = std::max(whole.end, next->end);
      regions_.push_back(std::bit_cast<const void*>(whole.first));
      machine_.memory.add(regions_.back(), whole.end - whole.first);
    }
  }
  Loan(const Loan&) = delete;
  Loan& operator=(const Loan&) = delete;
  ~Loan() {
    for (const void* region : regions_) machine_.memory.remove(region);
    machine_.memory.synchronize();
  }

 private:
  Machine machine_;
  std::vector<const void*> regions_;
};

class SimBackend final : public SynchronousBackend {
 public:
  explicit SimBackend(const Target& target) : target_(target) {}

  [[nodiscard]] std::string name() const override { return target_.name(); }
  [[nodiscard]] std::string model() const override { return "simulated sm_" + std::to_string(target_.sm); }
  [[nodiscard]] const Target& target() const override { return target_; }
  [[nodiscard]] Capacity capacity() const override { return {.processors = multiprocessors}; }

  Buffer allocate(std::size_t bytes) override {
    // A size that overflows is refused as it is.
    const Buffer whole = allocate_host(std::max(bytes, bytes + (2 * margin_bytes)));
    std::byte* memory = whole.get() + margin_bytes;
    std::memset(memory, sim::poison_byte, bytes);
    Machine().memory.add(memory, bytes);
    return {memory, [whole, bytes](const std::byte* freed) {
              const Machine machine;
              machine.memory.remove(freed);
              machine.memory.synchronize();
              if (bytes <= most_quarantined_bytes) quarantine(whole, machine);
            }};
  }

  std::shared_ptr<void> borrow(std::span<const TensorView* const> arrays) override {
    return std::make_shared<Loan>(arrays);
  }

  void upload(void* to, std::span<const std::byte> from, Stream stream) override {
    check_copy("upload", to, from.size());
    SynchronousBackend::upload(to, from, stream);
  }

  void download(std::span<std::byte> to, const void* from, Stream stream) override {
    check_copy("download", from, to.size());
    SynchronousBackend::download(to, from, stream);
  }

  void synchronize(Stream /*stream*/) override { Machine().memory.synchronize(); }

  void* take_scratch(std::size_t bytes, Stream /*stream*/) override {
    const Machine machine;
    void* memory = machine.scratch.take(bytes, *this);
    std::memset(memory, sim::poison_byte, bytes);
    machine.memory.add(memory, bytes);
    return memory;
  }

  void return_scratch(void* memory, Stream /*stream*/) noexcept override {
    const Machine machine;
    machine.scratch.give_back(memory);
    machine.memory.add(memory, 0);
  }

  const Signature& signature(const Variant& variant, Stream /*stream*/) override {
    return kernels_.find_or_load(variant, [&] { return load(variant); }).signature;
  }

  void launch(const Launch& launch, const void* arguments, Stream /*stream*/) override {
    const sim::Kernel& kernel = kernels_.find_or_load(launch.variant, [&] { return load(launch.variant); });
    check_gpu_launch(launch,
                     {.max_threads = kernel.exported.max_threads, .static_shared_bytes = kernel.static_shared_bytes});
    if (is_empty(launch)) return;

    const Machine machine;
    sim::Grid grid{.kernel = kernel,
                   .launch = launch,
                   .arguments = arguments,
                   .memory = machine.memory,
                   .random = std::minstd_rand(seed() + 1)};
    machine.memory.add(arguments, kernel.exported.argument_bytes).of_kernel = true;
    for (const std::span<std::byte> section : kernel.sections)
      machine.memory.add(section.data(), section.size()).of_kernel = true;
    const std::shared_ptr<void> at_end(nullptr, [&](void* /*unused*/) {
      machine.memory.remove(arguments);
      for (const std::span<std::byte> section : kernel.sections) machine.memory.remove(section.data());
    });
    sim::run_grid(grid, multiprocessors);
  }

 private:
  [[nodiscard]] sim::Kernel load(const Variant& variant) const {
    check_gpu_target(variant, target_);
    sim::Kernel kernel = sim::load_kernel(variant);
    if (kernel.static_shared_bytes > max_static_shared_bytes) {
      throw Error("cannot load " + variant.describe() + ": static shared memory is " +
                  std::to_string(kernel.static_shared_bytes) + ", but it takes up to " +
                  std::to_string(max_static_shared_bytes));
    }
    return kernel;
  }

  static void check_copy(const std::string& action, const void* memory, std::size_t bytes) {
    const Machine machine;
    const auto address = reinterpret_cast<std::uintptr_t>(memory);
    if (bytes != 0 && machine.memory.find(address, bytes) == nullptr) {
      throw Error("cannot " + action + ' ' + std::to_string(bytes) + " bytes " + machine.memory.describe(address));
    }
    machine.memory.synchronize();
  }

  Target target_;
  VariantTable<sim::Kernel> kernels_;
};

}  // namespace

std::unique_ptr<Backend> make_sim_backend(const Target& target) { return std::make_unique<SimBackend>(target); }

}  // namespace rudajit
