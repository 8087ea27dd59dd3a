#include "call.hpp"

#include <algorithm>

#include "rudajit/dlpack.hpp"
#include "rudajit/error.hpp"

namespace rudajit::python {
namespace {

thread_local std::optional<std::pair<Device, Stream>> last_on_gpu;

}  // namespace

const TensorView& Call::take(const char* name, nb::handle array, Access access) {
  const Framework& framework = Framework::of(name, array);
  const Array& taken =
      arrays_.emplace_front([&] { return framework.take(name, array, access, ordering_); }, false).array;
  if (framework_ == nullptr) {
    framework_ = &framework;
    first_ = taken.object;
  }
  if (!device_) {
    device_ = device_at(taken.place, name);
    if (device_->cuda_ordinal() < 0) device_ = host_device();
  }
  check_place(taken.place, *device_, name);
  return taken.view;
}

const TensorView& Call::output(const char* name, nb::handle given, DType dtype, std::span<const std::int64_t> shape) {
  if (!given.is_none()) return writable(name, given);
  if (framework_ == nullptr) framework_ = &Framework::default_for(device());
  return arrays_.emplace_front([&] { return framework_->make(dtype, shape, device(), ordering_); }, true).array.view;
}

std::int32_t* Call::status_word(nb::handle given) {
  if (given.is_none()) return nullptr;
  const TensorView& word = writable("status", given);
  if (word.dtype != DType::int32)
    throw TypeError("status is " + std::string(name_of(word.dtype)) + "; it must be int32");
  if (std::ranges::any_of(shape_of(word), [](std::int64_t size) { return size != 1; }) ||
      reinterpret_cast<std::uintptr_t>(word.data) % alignof(std::int32_t) != 0) {
    throw ArgumentError("status must be an aligned array of one element");
  }
  return static_cast<std::int32_t*>(word.data);
}

bool Call::is_torch() const { return first_.is_valid() && is_instance(first_, "torch", "Tensor"); }

std::shared_ptr<void> Call::begin() const {
  const Device where = device();
  if (where.cuda_ordinal() >= 0) {
    last_on_gpu = {where, stream()};
    return nullptr;
  }
  if (where == device_at({RUDAJIT_CPU, 0})) return nullptr;
  std::vector<const TensorView*> views;
  for (const Entry& entry : arrays_) views.push_back(&entry.array.view);
  return where.borrow(views);
}

nb::any Call::result(const TensorView& view) const {
  const Entry& entry = *std::ranges::find(arrays_, &view, [](const Entry& each) { return &each.array.view; });
  return nb::borrow<nb::any>(nb::handle(entry.made ? framework_->finish(entry.array, first_) : entry.array.object));
}

std::pair<Device, Stream> last_launch() { return last_on_gpu.value_or(std::pair(host_device(), Stream{})); }

}  // namespace rudajit::python
