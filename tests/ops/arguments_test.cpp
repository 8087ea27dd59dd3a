#include <doctest/doctest.h>

#include "rudajit/error.hpp"
#include "rudajit/operations.hpp"
#include "support/system.hpp"
#include "tools/support/random_data.hpp"

namespace rudajit::test {
namespace {

using Shape = std::vector<std::int64_t>;
constexpr DType f32 = DType::float32;

Weight weight_of(const Shape& shape, std::int64_t values) {
  const Format format = Format::named("q5_0");
  return {support::random_blocks(format, values, 1), format, shape, false, Device::open("cpu")};
}

std::string refusal(const std::function<void()>& call) {
  CHECK_THROWS_AS(call(), ArgumentError);
  return error_of(call);
}

TEST_SUITE_BEGIN("host compiler");

TEST_CASE("a weight that its format cannot hold is refused, with the cause") {
  CHECK(refusal([] { Weight({}, Format::named("q4_k"), Shape{4, 896}, false, Device::open("cpu")); }) ==
        "width is 896; q4_k needs a multiple of its block size, 256");
  CHECK(refusal([] { weight_of({2, 64}, 64); }) == "blocks has 44 bytes; [2, 64] in q5_0 takes 88");
  CHECK(refusal([] { weight_of({}, 32); }) == "shape has 0 axes; a weight has 1 to 8");
  CHECK(refusal([] { weight_of({-1, 32}, 32); }).starts_with("shape is [-1, 32]"));
  CHECK(refusal([] { weight_of({1 << 26, 1 << 26, 1 << 26}, 32); }).ends_with("at most 2^48 values"));
  CHECK(refusal([] { Format::named("q4\n"); }).starts_with(R"(format is "q4\n"; it must be one of f32, f16)"));
}

TEST_CASE("matmul names the argument that does not fit") {
  const Weight w = weight_of({3, 32}, 96);
  std::vector<float> memory(200);
  const TensorView x(memory.data(), f32, {2, 32});
  const TensorView out(&memory[100], f32, {2, 3});
  const auto refused = [&](const TensorView& input, const TensorView& result, const MatmulOptions& options = {}) {
    return refusal([&] { matmul(input, w, result, options); });
  };
  CHECK(refused({x.data, f32, {2, 31}}, out) == "x has shape [2, 31]; it must be [2, 32]");
  CHECK(refused(x, {out.data, f32, {3, 2}}) == "out has shape [3, 2]; it must be [2, 3]");
  CHECK(refused(x, {out.data, DType::float16, {2, 3}}) == "out is float16; it must be x's type, float32");
  CHECK(refused({}, out) == "x has 0 axes; it must have 1 to 32");
  CHECK(refused({nullptr, f32, {2, 32}}, out) == "x has elements, but its data is null");
  CHECK(refused({x.data, DType::int32, {2, 32}}, out) == "x is int32; it must be one of float32, float16, bfloat16");
  CHECK(refused(x, {out.data, f32, {2, 3}, {0, 1}}).starts_with("out has stride 0 on axis 0"));
  CHECK(refused(x, {&memory[63], f32, {2, 3}}).starts_with("out lies within the memory that x spans"));
  CHECK(refused(x, out, {.bias = TensorView(&memory[150], f32, {2})}) == "bias has shape [2]; it must be [3]");
  CHECK(refused(x, out, {.bias = weight_of({32}, 32)}) == "bias has shape [32]; it must be [3]");
  CHECK(refusal([&] { matmul(x, weight_of({1, 3, 32}, 96), out); }).starts_with("w has shape [1, 3, 32]"));
  CHECK(refusal([&] { dequantize(w, x); }) == "out has shape [2, 32]; it must be [3, 32]");
}

TEST_SUITE_END();

}  // namespace
}  // namespace rudajit::test
