#include "runtime/ops/matrix_exp/check.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "rudajit/error.hpp"
#include "runtime/ops/tensor_checks.hpp"

namespace rudajit::expm {
namespace {

constexpr std::array<std::string_view, 2> input_names{"a", "imag"};
constexpr std::array<std::string_view, 2> output_names{"out", "out_imag"};

DType part_type(DType dtype) {
  if (dtype == DType::complex32) return DType::float16;
  if (dtype == DType::complex64) return DType::float32;
  return dtype == DType::complex128 ? DType::float64 : dtype;
}

bool have_same_strides(const TensorView& a, const TensorView& b) {
  for (int axis = 0; axis < a.rank; ++axis) {
    if (a.shape[axis] > 1 && a.strides[axis] != b.strides[axis]) return false;
  }
  return true;
}

/// For views of one shape and type. Beyond ranges that do not meet, it sees planes that take turns in one array: as
/// one view with a further axis, each stride then steps over all that the smaller ones reach.
bool are_apart(const TensorView& a, const TensorView& b) {
  const AddressRange first = range_of(a);
  const AddressRange second = range_of(b);
  if (first.end <= second.first || second.end <= first.first) return true;
  if (!have_same_strides(a, b)) return false;

  std::array<std::pair<u64, u64>, TensorView::max_rank + 1> axes;  // stride in bytes, and size
  auto* end = axes.begin();
  *end++ = {std::max(first.first, second.first) - std::min(first.first, second.first), 2};
  for (int axis = 0; axis < a.rank; ++axis) {
    if (a.shape[axis] > 1) *end++ = {std::abs(a.strides[axis]) * size_of(a.dtype), a.shape[axis]};
  }
  std::sort(axes.begin(), end);
  u64 reach = size_of(a.dtype);
  for (const auto& [stride, size] : std::span(axes.begin(), end)) {
    if (stride < reach) return false;
    reach += stride * (size - 1);
  }
  return true;
}

/// A matrix is read whole before any of its result is written, so an output may be the very view of an input.
void check_overlaps(Planes in, Planes out) {
  for (std::size_t o = 0; o < out.size(); ++o) {
    for (std::size_t i = 0; i < in.size(); ++i) {
      if ((out[o]->data == in[i]->data && have_same_strides(*out[o], *in[i])) || are_apart(*out[o], *in[i])) continue;
      throw ArgumentError(fmt::format("{} lies within the memory that {} spans; it must be apart, or the same view",
                                      output_names[o], input_names[i]));
    }
  }
  if (out.size() == 2 && !are_apart(*out[0], *out[1])) {
    throw ArgumentError("out_imag lies within the memory that out spans; they must be apart");
  }
}

void check_like(std::string_view name, const TensorView& view, const TensorView& a) {
  check_type(name, view, {a.dtype});
  check_shape(name, view, shape_of(a));
}

}  // namespace

Problem problem_of(std::span<const std::int64_t> shape, DType dtype, bool planar, std::optional<DType> compute) {
  if (shape.size() < 2 || shape.back() != shape[shape.size() - 2]) {
    throw ArgumentError(
        fmt::format("a has shape [{}]; it must be square matrices, [..., n, n]", fmt::join(shape, ", ")));
  }
  if (shape.back() > max_order) {
    throw ArgumentError(fmt::format("a has matrices of order {}; the most is {}", shape.back(), max_order));
  }
  const DType stored = part_type(dtype);
  const bool stored_wide = stored == DType::float64;
  if (compute && *compute != DType::float64 && (stored_wide || *compute != DType::float32)) {
    throw TypeError(fmt::format("compute is {}; for {} it must be {}float64", name_of(*compute), name_of(dtype),
                                stored_wide ? "" : "float32 or "));
  }
  const Complexity single = is_complex(dtype) ? Complexity::interleaved : Complexity::real;
  return {stored, planar ? Complexity::planar : single, stored_wide || compute == DType::float64,
          static_cast<int>(shape.back())};
}

Problem check_call(Device device, Planes in, Planes out, std::optional<DType> compute) {
  const TensorView& a = *in[0];
  const bool planar = in.size() == 2;
  check_input("a", a, device, 0);
  if (planar) {
    check_type("a, which has an imag,", a, {DType::float32, DType::float16, DType::bfloat16, DType::float64});
    check_input("imag", *in[1], device, 0);
    check_like("imag", *in[1], a);
  } else if (a.dtype > DType::complex128) {
    std::apply([&](auto... types) { check_type("a", a, {types...}); }, accepted_types);
  }
  const Problem problem = problem_of(shape_of(a), a.dtype, planar, compute);
  for (std::size_t i = 0; i < out.size(); ++i) {
    check_output(output_names[i], *out[i], device, 0);
    check_like(output_names[i], *out[i], a);
  }
  if (!is_empty(a)) check_overlaps(in, out);
  return problem;
}

}  // namespace rudajit::expm
