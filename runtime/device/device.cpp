#include "rudajit/device.hpp"

#include <charconv>
#include <map>
#include <mutex>

#include "rudajit/error.hpp"
#include "runtime/device/cpu/cpu_backend.hpp"
#include "runtime/device/cuda/gpus.hpp"
#include "runtime/device/sim/sim_backend.hpp"
#include "runtime/fork_guard.hpp"

namespace rudajit {
namespace {

/// One backend for each identity, never destroyed: buffers and other threads may outlive main.
Backend& open_once(const std::string& identity, const std::function<std::unique_ptr<Backend>()>& make) {
  const ForkGuard guard;
  static std::mutex mutex;
  static auto& backends = *new std::map<std::string, std::unique_ptr<Backend>>;
  const std::scoped_lock lock(mutex);
  std::unique_ptr<Backend>& backend = backends[identity];
  if (!backend) backend = make();
  return *backend;
}

[[noreturn]] void refuse(std::string_view name) {
  throw ArgumentError("device: \"" + std::string(name) + "\" is none of cpu, cpu:TARGET, cuda, cuda:N, sim, sim:sm_XX");
}

Backend& open_backend(std::string_view name) {
  const std::string_view kind = name.substr(0, name.find(':'));
  const auto detail_or = [&](std::string_view usual) { return kind == name ? usual : name.substr(kind.size() + 1); };

  if (kind == "cpu") {
    const Target target = Target::named(detail_or("native"));
    if (target.is_cuda()) refuse(name);
    return open_once(target.name(), [&] { return make_cpu_backend(target); });
  }
  if (kind == "cuda") {
    const std::string_view digits = detail_or("0");
    int ordinal = -1;
    if (std::from_chars(digits.begin(), digits.end(), ordinal).ptr != digits.end() || ordinal < 0) refuse(name);
    return open_once("cuda:" + std::to_string(ordinal), [&] { return make_gpu_backend(ordinal); });
  }
  if (kind == "sim") {
    const Target target = Target::named("sim:" + std::string(detail_or("sm_90")));
    if (target.arch_specific) refuse(name);
    return open_once(target.name(), [&] { return make_sim_backend(target); });
  }
  refuse(name);
}

}  // namespace

Device Device::open(std::string_view name) { return Device(open_backend(name)); }
Device Device::best() { return open(gpu_targets().empty() ? "cpu" : "cuda"); }

std::string Device::name() const { return backend_->name(); }
std::string Device::model() const { return backend_->model(); }
std::string Device::target() const { return backend_->target().name(); }
int Device::cuda_ordinal() const { return backend_->cuda_ordinal(); }

Buffer Device::allocate(std::size_t bytes) const { return backend_->allocate(bytes); }

std::shared_ptr<void> Device::borrow(std::span<const TensorView* const> arrays) const {
  return backend_->borrow(arrays);
}

void Device::upload(void* to, std::span<const std::byte> from, Stream stream) const {
  backend_->upload(to, from, stream);
}

void Device::download(std::span<std::byte> to, const void* from, Stream stream) const {
  backend_->download(to, from, stream);
}

std::shared_ptr<const Stream> Device::create_stream() const { return backend_->create_stream(); }

void Device::synchronize(Stream stream) const {
  backend_->synchronize(stream);
  if (backend_->take_stream_status(stream)) {
    throw IndexError("a call on this stream, or in a graph on " + name() + ", met an index out of range");
  }
}

double Device::time(const std::function<void(Stream)>& work) const { return backend_->time(work); }

}  // namespace rudajit
