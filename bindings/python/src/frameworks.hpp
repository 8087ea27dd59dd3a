// Reading the arrays of NumPy, PyTorch and other DLPack producers, and making new ones of the same kind.
#pragma once

#include <optional>
#include <span>

#include "binding.hpp"
#include "rudajit/dlpack.h"

namespace rudajit::python {

inline std::span<const std::int64_t> shape_of(const TensorView& view) {
  return std::span(view.shape).first(static_cast<std::size_t>(view.rank));
}

enum class Access : std::uint8_t { read, write };

struct Array {
  Array(nb::handle object, nb::object owner, const rudajit_tensor& tensor, const char* name);

  nb::object object;  ///< as the user knows it
  nb::object owner;   ///< what else keeps the memory alive
  rudajit_place place;
  TensorView view;
};

/// How a call is ordered with the work of its arrays' producers on a GPU.
struct Ordering {
  std::optional<Stream> stream;  ///< that of the first array
  bool waits = false;  ///< a producer may touch its array from another stream, so the call must wait for its end
};

class Framework {
 public:
  Framework() = default;
  Framework(const Framework&) = delete;
  Framework& operator=(const Framework&) = delete;
  virtual ~Framework() = default;

  /// Throws TypeError for an object that is no array.
  static const Framework& of(const char* name, nb::handle array);
  /// For a result that no array goes before: NumPy on the CPU, and a bare DLPack object on a GPU.
  static const Framework& default_for(Device device);

  virtual Array take(const char* name, nb::handle array, Access access, Ordering& ordering) const = 0;
  /// Contiguous, with no set contents.
  virtual Array make(DType dtype, std::span<const std::int64_t> shape, Device device, Ordering& ordering) const = 0;
  /// The result that the user gets, once the call has filled an array from make(). `like` is of this framework.
  [[nodiscard]] virtual nb::object finish(const Array& made, nb::handle /*like*/) const { return made.object; }
};

const Framework& numpy_framework();
bool is_numpy(nb::handle array);
bool is_numpy_scalar(nb::handle value);
/// Without importing the package.
bool is_instance(nb::handle array, const char* package, const char* type);

/// For a new contiguous array, as NumPy does for its own: faulting small pages in takes several times a kernel's time.
void prefer_huge_pages(const Array& array);

[[noreturn]] void refuse_read_only(const char* name);
std::size_t bytes_in(DType dtype, std::span<const std::int64_t> shape);
nb::tuple tuple_of(std::span<const std::int64_t> sizes);

}  // namespace rudajit::python
