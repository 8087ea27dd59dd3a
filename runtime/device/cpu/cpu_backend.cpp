#include "runtime/device/cpu/cpu_backend.hpp"

#include <fstream>

#include "common/base.hpp"
#include "rudajit/error.hpp"
#include "runtime/binaries.hpp"
#include "runtime/device/cpu/host_memory.hpp"
#include "runtime/device/cpu/parallel_for.hpp"
#include "runtime/device/scratch_slots.hpp"
#include "runtime/device/synchronous_backend.hpp"
#include "runtime/linker/link.hpp"
#include "runtime/variant_table.hpp"

namespace rudajit {
namespace {

thread_local ScratchSlots own_scratch;

HostKernel load_kernel(const Variant& variant) {
  if (variant.target.is_cuda()) throw ArgumentError("cannot launch " + variant.describe() + " on the CPU");
  const LinkedObject linked = link_object(variant, obtain_binary(variant).code, host_imports());
  return reinterpret_cast<HostKernel>(linked.symbols.at(variant.entry_point()));
}

class CpuBackend final : public SynchronousBackend {
 public:
  explicit CpuBackend(const Target& target) : target_(target) {}

  [[nodiscard]] std::string name() const override {
    return target_ == Target::native_cpu() ? "cpu" : "cpu:" + target_.name();
  }

  [[nodiscard]] std::string model() const override {
    std::ifstream info("/proc/cpuinfo");
    for (std::string line; std::getline(info, line);) {
      if (line.starts_with("model name")) return line.substr(std::min(line.size(), line.find(':') + 2));
    }
    return target_.name() + " CPU";
  }

  [[nodiscard]] const Target& target() const override { return target_; }
  [[nodiscard]] Capacity capacity() const override { return {.processors = cpu_threads()}; }
  Buffer allocate(std::size_t bytes) override { return allocate_host(bytes); }

  void* take_scratch(std::size_t bytes, Stream /*stream*/) override { return own_scratch.take(bytes, *this); }
  void return_scratch(void* memory, Stream /*stream*/) noexcept override { own_scratch.give_back(memory); }

  void launch(const Launch& launch, const void* arguments, Stream stream) override {
    const HostKernel kernel = host_entry_point(launch.variant);
    const int workers = launch.grid[0] > 1 ? cpu_threads() : 1;
    const std::size_t stride = round_up(static_cast<std::size_t>(launch.shared_bytes), worker_scratch_step);
    const Scratch scratch(*this, stride * workers, stream);
    parallel_for(launch.grid[0], workers, [kernel, arguments, stride, base = scratch.data()](i64 task, int worker) {
      kernel(arguments, task, base + (stride * worker));
    });
  }

 private:
  Target target_;
};

}  // namespace

HostKernel host_entry_point(const Variant& variant) {
  static auto& kernels = *new VariantTable<HostKernel>;
  return kernels.find_or_load(variant, [&] { return load_kernel(variant); });
}

std::unique_ptr<Backend> make_cpu_backend(const Target& target) {
  if (!cpu_runs(target.cpu)) {
    throw Error("this CPU cannot run " + target.name() + ": its best level is " + Target::native_cpu().name());
  }
  return std::make_unique<CpuBackend>(target);
}

}  // namespace rudajit
