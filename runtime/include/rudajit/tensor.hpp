// Views of arrays that the caller owns.
#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string_view>

namespace rudajit {

enum class DType : std::uint8_t { float32, float16, bfloat16 };

/// The name as in NumPy.
std::string_view name_of(DType type);
/// Takes "float32" and "f32" alike. Throws ArgumentError, listing the names.
DType dtype_named(std::string_view name);
int size_of(DType type);

/// An array in the memory of the device that a call runs on. Shape is in NumPy's order, and strides count elements.
struct TensorView {
  static constexpr int max_rank = 8;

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

}  // namespace rudajit
