// The yardsticks that other tests rely on.
#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <set>

#include "tools/support/host_values.hpp"
#include "tools/support/random_data.hpp"
#include "tools/support/reference.hpp"

namespace rudajit::support {
namespace {

std::uint16_t bits_of(float value, DType dtype) {
  std::uint16_t bits = 0;
  std::memcpy(&bits, to_bytes(std::span(&value, 1), dtype).data(), sizeof bits);
  return bits;
}

TEST_CASE("host values round to the nearest, with ties to even") {
  CHECK(bits_of(1 + 0x1p-8F, DType::bfloat16) == 0x3F80);
  CHECK(bits_of(1 + 0x3p-8F, DType::bfloat16) == 0x3F82);
  CHECK(bits_of(-1 - 0x1.1p-8F, DType::bfloat16) == 0xBF81);
  CHECK(bits_of(1 + 0x1p-11F, DType::float16) == 0x3C00);
  CHECK(bits_of(65520, DType::float16) == 0x7C00);
  const std::vector<float> exact{-0.375F, 1024};
  for (const DType dtype : {DType::float32, DType::float16, DType::bfloat16}) {
    CHECK(to_floats(to_bytes(exact, dtype), dtype) == exact);
    CHECK(std::isnan(to_floats(to_bytes(std::vector{NAN}, dtype), dtype)[0]));
  }
}

TEST_CASE("the reference multiplies by the chosen rows of the weight") {
  const std::vector<float> weights{1, 2, 3, 4, 5, 6};
  const std::vector<float> x{1, 10, -1, 0.5};
  const BlockMatrix w{.blocks = std::as_bytes(std::span(weights)), .format = Format::named("f32"), .n = 3, .k = 2};
  CHECK(reference_matmul(x, w, std::vector<std::int64_t>{0, 2}) == std::vector<double>{21, 65, 0, -2});
}

TEST_CASE("the relative error is a ratio of norms, and no bound admits a NaN") {
  RelativeError error;
  error.add(3, 3);
  CHECK(error.value() == 0);
  error.add(5, 4);
  CHECK(error.value() == doctest::Approx(0.2));
  error.add(NAN, 1);
  CHECK(!(error.value() <= 1));
}

TEST_CASE("random blocks hold varied weights of a model's size, in every format") {
  for (const Format format : Format::all()) {
    const std::string name(format.name());
    CAPTURE(name);
    std::vector<float> values(8192);
    format.decode(random_blocks(format, std::ssize(values), 1), false, values);
    double squares = 0;
    for (const double value : values) squares += value * value;
    CHECK(std::sqrt(squares / 8192) > 0.02);
    CHECK(std::sqrt(squares / 8192) < 0.08);
    CHECK(std::set(values.begin(), values.end()).size() > 16);
    CHECK(random_blocks(format, 512, 1) == random_blocks(format, 512, 1));
    CHECK(random_blocks(format, 512, 1) != random_blocks(format, 512, 2));
  }
}

TEST_CASE("sampled indices are distinct, and include both ends") {
  CHECK(sample_indices(5, 3, 1) == std::vector<std::int64_t>{0, 1, 2});
  const std::vector<std::int64_t> indices = sample_indices(10, 1000, 1);
  CHECK(std::set(indices.begin(), indices.end()).size() == 10);
  CHECK(indices.front() == 0);
  CHECK(indices.back() == 999);
}

}  // namespace
}  // namespace rudajit::support
