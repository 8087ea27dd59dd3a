// One call of an operation from Python: its arrays, its device and its stream.
#pragma once

#include <array>
#include <forward_list>
#include <memory_resource>
#include <utility>

#include "frameworks.hpp"

namespace rudajit::python {

/// Take the inputs, then the outputs, then `run`, then return each `result`. Views stay valid while the call lives.
class Call {
 public:
  /// On the device of the first array.
  Call() {}  // NOLINT(modernize-use-equals-default): that would zero the arena
  /// On a weight's device.
  explicit Call(Device device) : device_(device) {}

  /// Before any array: the caller's own choice.
  void use_stream(Stream stream) { ordering_.stream = stream; }

  const TensorView& input(const char* name, nb::handle array) { return take(name, array, Access::read); }
  /// Null for None.
  const TensorView* optional_input(const char* name, nb::handle array) {
    return array.is_none() ? nullptr : &input(name, array);
  }
  /// An array that the call writes to.
  const TensorView& writable(const char* name, nb::handle array) { return take(name, array, Access::write); }
  /// `given`; or for None, a new array of the first array's kind. The operation checks a given one's type and shape.
  const TensorView& output(const char* name, nb::handle given, DType dtype, std::span<const std::int64_t> shape);
  /// The `status=` argument: one int32 on the device. Null for None.
  std::int32_t* status_word(nb::handle given);

  [[nodiscard]] Device device() const { return device_ ? *device_ : host_device(); }
  [[nodiscard]] Stream stream() const { return ordering_.stream.value_or(Stream{}); }
  /// Whether the first array is PyTorch's.
  [[nodiscard]] bool is_torch() const;

  /// Runs `work`, which must not touch Python, without the GIL.
  template <class Work>
  void run(const Work& work) {
    const nb::gil_scoped_release release;
    const std::shared_ptr<void> loan = begin();
    work();
    if (ordering_.waits) device().synchronize(stream());
  }

  /// The array behind a view that output() or writable() gave.
  [[nodiscard]] nb::any result(const TensorView& view) const;

 private:
  struct Entry {
    template <class Make>
    Entry(const Make& make, bool made) : array(make()), made(made) {}

    Array array;
    bool made;
  };

  const TensorView& take(const char* name, nb::handle array, Access access);
  std::shared_ptr<void> begin() const;

  std::optional<Device> device_;
  Ordering ordering_;
  const Framework* framework_ = nullptr;
  nb::handle first_;
  std::array<std::byte, 8192> memory_;
  std::pmr::monotonic_buffer_resource arena_{memory_.data(), memory_.size()};
  std::pmr::forward_list<Entry> arrays_{&arena_};
};

/// Where this thread's last call on a GPU went; with none so far, the CPU.
std::pair<Device, Stream> last_launch();

}  // namespace rudajit::python
