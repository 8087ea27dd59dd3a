#include "runtime/ops/gguf_checks.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cstring>

#include "codegen/expression.hpp"
#include "rudajit/error.hpp"
#include "runtime/ops/row_runs.hpp"

namespace rudajit {
namespace {

void check_operand(std::size_t index, const TensorView& operand, const TensorView& out, Device device) {
  static constexpr std::array<std::string_view, EpilogueOperands::most> names{"operands[0]", "operands[1]",
                                                                              "operands[2]", "operands[3]"};
  check_input(names[index], operand, device, 0);
  check_activation(names[index], operand);
  const auto fits = [](std::int64_t size, std::int64_t full) { return size == 1 || size == full; };
  if (operand.rank > out.rank || !std::ranges::equal(shape_of(operand), shape_of(out).last(operand.rank), fits)) {
    throw ArgumentError(fmt::format("{} has shape [{}]; it must broadcast to out's, [{}]", names[index],
                                    fmt::join(shape_of(operand), ", "), fmt::join(shape_of(out), ", ")));
  }
  check_apart_or_same(names[index], operand, out);
}

/// A subscript that is worked out is left to the kernel, where one out of range gives NaN.
void check_subscripts(std::string_view text, std::size_t operands) {
  for (std::size_t at = text.find("a["); at != std::string_view::npos; at = text.find("a[", at + 1)) {
    std::size_t index = 0;
    const auto [end, failure] = std::from_chars(text.data() + at + 2, text.end(), index);
    if (failure == std::errc{} && end != text.end() && *end == ']' && index >= operands) {
      throw ArgumentError(fmt::format("epilogue reads a[{}], but the number of operands is {}", index, operands));
    }
  }
}

}  // namespace

void check_rows(std::string_view name, const TensorView& view, std::span<const std::int64_t> leading, i64 last) {
  if (std::ranges::equal(leading_shape(view), leading) && shape_of(view).back() == last) return;
  std::vector<std::int64_t> expected(leading.begin(), leading.end());
  expected.push_back(last);
  check_shape(name, view, expected);
}

void check_x_and_out(const TensorView& x, const TensorView& out, const PackedWeight& weight) {
  check_input("x", x, weight.device);
  check_activation("x", x);
  check_rows("x", x, leading_shape(x), weight.extent.width);
  check_output("out", out, weight.device);
  if (out.dtype != x.dtype) {
    throw TypeError(fmt::format("out is {}; it must be x's type, {}", name_of(out.dtype), name_of(x.dtype)));
  }
}

void check_apart_or_same(std::string_view name, const TensorView& input, const TensorView& out) {
  bool same = input.data == out.data && input.dtype == out.dtype;
  for (int back = 1; back <= out.rank; ++back)
    same = same && stride_from_end(input, back) == stride_from_end(out, back);
  if (!same) check_apart(name, input, out);
}

void check_indices(const TensorView& indices, const TensorView& out, const PackedWeight& weight) {
  check_input("indices", indices, weight.device, 0);
  check_type("indices", indices, {DType::int32, DType::int64});
  check_apart("indices", indices, out);
}

std::string describe_bad_index(const TensorView& indices, i64 limit) {
  std::vector<i64> position(indices.rank);
  for (int carried = 0; carried >= 0;) {
    const auto* place = static_cast<const u8*>(indices.data);
    for (int axis = 0; axis < indices.rank; ++axis)
      place += position[axis] * indices.strides[axis] * size_of(indices.dtype);
    const auto read = [&](auto value) -> i64 {
      std::memcpy(&value, place, sizeof value);
      return value;
    };
    if (const i64 index = indices.dtype == DType::int64 ? read(i64{}) : read(i32{}); index < 0 || index >= limit) {
      return fmt::format("indices[{}] is {}; it must be from 0 to {}", fmt::join(position, ", "), index, limit - 1);
    }
    for (carried = indices.rank - 1; carried >= 0 && ++position[carried] == indices.shape[carried];)
      position[carried--] = 0;
  }
  return "indices changed during the call";
}

const Parameter& epilogue_parameter() {
  static constexpr std::array<std::string_view, 1> built_in{"none"};
  static constexpr std::array<std::string_view, 2> variables{"y", "a"};
  static constexpr Parameter parameter{.name = "epilogue",
                                       .kind = Parameter::Kind::expression,
                                       .choices = built_in,
                                       .scope = "rudajit::expression::epilogue",
                                       .variables = variables};
  return parameter;
}

EpilogueKind check_epilogue(std::string_view text, std::span<const TensorView> operands, const TensorView& out,
                            Device device) {
  const int expression = text.empty() ? 0 : epilogue_parameter().parse(text);
  if (expression == 0) {
    if (!operands.empty()) throw ArgumentError("operands are given, but no epilogue that would read them");
    return {};
  }
  if (operands.size() > EpilogueOperands::most) {
    throw ArgumentError(
        fmt::format("operands has {} tensors; an epilogue takes up to {}", operands.size(), EpilogueOperands::most));
  }
  for (std::size_t i = 0; i < operands.size(); ++i) check_operand(i, operands[i], out, device);
  check_subscripts(expression_code(epilogue_parameter().expression_of(expression)), operands.size());
  return {expression, static_cast<int>(operands.size())};
}

}  // namespace rudajit
