// Views of arrays that the caller owns.
#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string_view>

#include "rudajit/export.h"

namespace RUDAJIT_API rudajit {

/// The first three are the types of activations.
enum class DType : std::uint8_t {
  float32,
  float16,
  bfloat16,
  float64,
  complex32,
  complex64,
  complex128,
  boolean,
  int8,
  int16,
  int32,
  int64,
  uint8,
  uint16,
  uint32,
  uint64,
  float8_e4m3fn,
  float8_e5m2,
};

/// The name as in NumPy, such as "float32" and "bool".
std::string_view name_of(DType type);
/// Takes "float32" and "f32" alike. Throws TypeError, listing the names.
DType dtype_named(std::string_view name);
/// The same, for float32, float16 and bfloat16 only.
DType activation_named(std::string_view name);

constexpr int size_of(DType type) {
  constexpr std::array<std::uint8_t, 18> sizes{4, 2, 2, 8, 4, 8, 16, 1, 1, 2, 4, 8, 1, 2, 4, 8, 1, 1};
  return sizes[static_cast<std::size_t>(type)];
}

constexpr bool is_activation(DType type) { return type <= DType::bfloat16; }
constexpr bool is_complex(DType type) { return type >= DType::complex32 && type <= DType::complex128; }

/// An array in the memory of the device that a call runs on. Shape is in NumPy's order, and strides count elements.
/// On a CPU the data may start at any address; on a GPU it is aligned to its element.
struct TensorView {
  static constexpr int max_rank = 32;

  TensorView() = default;
  /// Empty strides mean row-major and contiguous.
  TensorView(const void* data, DType dtype, std::span<const std::int64_t> shape,
             std::span<const std::int64_t> strides = {});
  TensorView(const void* data, DType dtype, std::initializer_list<std::int64_t> shape,
             std::initializer_list<std::int64_t> strides = {});

  void* data = nullptr;
  DType dtype = DType::float32;
  int rank = 0;
  std::array<std::int64_t, max_rank> shape{};
  std::array<std::int64_t, max_rank> strides{};
};

}  // namespace RUDAJIT_API rudajit
