// Flip, scan and run-length encoding. They take any element type and any strides. An output may be the input itself,
// and must otherwise lie apart from it.
#pragma once

#include <complex>
#include <cstdint>
#include <span>
#include <string_view>
#include <variant>

#include "rudajit/device.hpp"
#include "rudajit/export.h"
#include "rudajit/tensor.hpp"

namespace RUDAJIT_API rudajit {

struct FlipOptions {
  Stream stream{};
};

/// Reverses x along the axes, of which negative ones count from the last. out has x's shape and type.
void flip(Device device, const TensorView& x, std::span<const int> axes, const TensorView& out,
          const FlipOptions& options = {});

/// A number, or none.
using Scalar = std::variant<std::monostate, std::int64_t, std::uint64_t, double, std::complex<double>>;

struct ScanOptions {
  /// "sum", "product", "min", "max", or an associative C++ expression in `a`, the earlier value, and `b`.
  std::string_view op = "sum";
  int axis = -1;
  /// A result leaves its own element out. The first is `initial`, or else the identity of a built-in operator.
  bool exclusive = false;
  /// Stands before the first element.
  Scalar initial{};
  Stream stream{};
};

/// Running results along one axis. out has x's shape and type. Floats narrower than f32 are computed in f32.
void scan(Device device, const TensorView& x, const TensorView& out, const ScanOptions& options = {});

/// Room for as many runs as the input has elements or records. What lies past the count is left alone.
struct Runs {
  TensorView values;   ///< with the input's shape and type; it alone may be the input
  TensorView offsets;  ///< uint64 or int64, as are the others
  TensorView lengths;
  TensorView count;  ///< one element, on the device like the rest
};

struct RunLengthOptions {
  /// A C++ expression in `a` and `b`, the element or record after it; `a[i]` is a field. Empty: `==` on every field.
  std::string_view equal{};
  /// Keeps only the runs longer than 1.
  bool nontrivial = false;
  Stream stream{};
};

/// Finds the runs of equal neighbours along the first axis. Any further axes are the fields of a record.
void run_length_encode(Device device, const TensorView& x, const Runs& out, const RunLengthOptions& options = {});

}  // namespace RUDAJIT_API rudajit
