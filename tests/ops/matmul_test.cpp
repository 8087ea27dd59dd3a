#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "support/devices.hpp"
#include "support/matmul_case.hpp"
#include "support/system.hpp"
#include "tools/support/host_values.hpp"
#include "tools/support/random_data.hpp"
#include "tools/support/reference.hpp"

namespace rudajit::test {
namespace {

const Format q4_k = Format::named("q4_k");
const Format q5_0 = Format::named("q5_0");

void check_formats(DType dtype, Precision precision) {
  for (const Device device : devices()) {
    for (int turn = static_cast<int>(dtype) + static_cast<int>(precision);
         const Format format : formats_to_cover(device)) {
      std::vector<std::int64_t> row_counts{1, 2, 3, 7, 13, 30, 50, 100, 250};
      if (!covers_everything(device)) row_counts = {std::array{1, 7, 50}[turn++ % 3]};
      for (const std::int64_t rows : row_counts) {
        check_matmul(device, {.format = format,
                              .n = rows < 8 ? 520 : 140,
                              .k = 768,
                              .rows = rows,
                              .dtype = dtype,
                              .precision = precision});
      }
    }
  }
}

TEST_SUITE_BEGIN("matmul");

TEST_CASE("every format is within its bound: float32 exact") { check_formats(DType::float32, Precision::exact); }
TEST_CASE("every format is within its bound: float32 fast") { check_formats(DType::float32, Precision::fast); }
TEST_CASE("every format is within its bound: float16 exact") { check_formats(DType::float16, Precision::exact); }
TEST_CASE("every format is within its bound: float16 fast") { check_formats(DType::float16, Precision::fast); }
TEST_CASE("every format is within its bound: bfloat16 exact") { check_formats(DType::bfloat16, Precision::exact); }
TEST_CASE("every format is within its bound: bfloat16 fast") { check_formats(DType::bfloat16, Precision::fast); }

TEST_CASE("odd widths and few weight rows are right, with nothing touched past a buffer") {
  for (const Device device : devices()) {
    for (std::size_t turn = 0; const std::int64_t k : {32, 96, 896, 4544}) {
      for (const std::int64_t n : {1, 3, 17}) {
        for (const std::int64_t rows : {1, 50}) {
          check_matmul(device, {.format = q5_0, .n = n, .k = k, .rows = rows, .precision = all_precisions[turn % 2]});
        }
        ++turn;
      }
    }
    for (const std::int64_t k : {1, 7, 131}) {
      for (const std::int64_t rows : {1, 50}) {
        check_matmul(device, {.format = Format::named("f16"), .n = 33, .k = k, .rows = rows, .dtype = DType::float16});
      }
    }
  }
}

TEST_CASE("seeded shapes, strides, biases and byte orders are within the bound") {
  for (const Device device : devices()) {
    std::mt19937 random(7);
    const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
    const int count = covers_everything(device) ? 200 : 30;
    for (int i = 0; i < count; ++i) {
      check_matmul(device, {.format = q5_0,
                            .n = 1 + below(300),
                            .k = std::int64_t{32} * (1 + below(40)),
                            .rows = 1 + below(i % 2 == 0 ? 8 : 150),
                            .dtype = i % 4 < 2 ? DType::float32 : DType::bfloat16,
                            .precision = i % 8 == 0 ? Precision::exact : Precision::fast,
                            .big_endian = below(2) == 1,
                            .bias = static_cast<Bias>(below(3)),
                            .x = static_cast<Placement>(below(5)),
                            .out = static_cast<Placement>(below(5))});
    }
  }
}

TEST_CASE("long rows, tall weights and many rows are within the bound") {
  for (const Device device : devices()) {
    MatmulCase call{.format = q4_k, .dtype = DType::bfloat16};
    for (const auto& [n, k, rows] :
         {std::array{40, 16384, 8}, {1500, 256, 1}, {1100, 512, 13}, {130, 512, 530}, {3, 256, 8200}}) {
      call.n = n;
      call.k = k;
      call.rows = rows;
      check_matmul(device, call);
    }
  }
}

TEST_CASE("extreme f32 activations stay finite and within the bound") {
  const std::array<std::function<void(std::span<float>)>, 2> shapes{
      [](std::span<float> x) { std::ranges::fill(x, 4096.0F); }, [](std::span<float> x) { x[37] = 1e7F; }};
  for (const Device device : devices()) {
    for (const Precision precision : all_precisions) {
      for (const std::int64_t rows : {1, 8, 64}) {
        MatmulCase call{.format = q4_k, .n = 512, .k = 256, .rows = rows, .precision = precision};
        for (const auto& shape : shapes) {
          call.shape_x = shape;
          check_matmul(device, call);
        }
        call.shape_x = [](std::span<float> x) { std::ranges::fill(x, 0.0F); };
        CHECK(std::ranges::count(run_matmul(device, call).got, 0.0F) == rows * call.n);
      }
    }
  }
}

TEST_CASE("a NaN in one activation row makes that output row alone NaN") {
  for (const Device device : devices()) {
    for (const Precision precision : all_precisions) {
      for (const std::int64_t rows : {2, 8, 64}) {
        const MatmulCase call{
            .format = q4_k, .n = 40, .k = 512, .rows = rows, .precision = precision, .shape_x = [](std::span<float> x) {
              x[512 + 300] = NAN;
            }};
        const std::vector<float> got = run_matmul(device, call).got;
        std::int64_t right = 0;
        for (std::int64_t i = 0; i < rows * call.n; ++i) right += std::isnan(got[i]) == (i / call.n == 1) ? 1 : 0;
        INFO(device.name(), ": ", call.describe());
        CHECK(right == rows * call.n);
      }
    }
  }
}

TEST_CASE("the same call gives the same bits") {
  for (const Device device : devices()) {
    for (const std::int64_t rows : {1, 50}) {
      const MatmulCase call{.format = q4_k, .n = 200, .k = 4096, .rows = rows, .precision = Precision::fast};
      CHECK(run_matmul(device, call).got == run_matmul(device, call).got);
    }
  }
}

TEST_CASE("leading axes may have any strides") {
  constexpr std::int64_t n = 20;
  constexpr std::int64_t k = 64;
  const auto blocks = support::random_blocks(q5_0, n * k, 1);
  const std::vector<float> values = support::gaussian(24 * k, 2);
  const std::vector<std::int64_t> columns = support::sample_indices(n, n, 0);
  const std::vector<double> expected = support::reference_matmul(values, {blocks, q5_0, n, k}, columns);
  for (const Device device : devices()) {
    const Weight weight(blocks, q5_0, std::array{n, k}, false, device);
    const DeviceArray<float> x(device, values);
    const DeviceArray<float> out(device, 18 * n);
    // x is [2, 3, 4, k] with its last row axis cut to 3, and out has its first two axes swapped in memory.
    matmul({x.data(), DType::float32, {2, 3, 1, 3, k}, {12 * k, 4 * k, 999, k, 1}}, weight,
           {out.data(), DType::float32, {2, 3, 1, 3, n}, {3 * n, 6 * n, 999, n, 1}});
    const std::vector<float> got = out.read();
    support::RelativeError error;
    for (std::int64_t i = 0; i < 18 * n; ++i) {
      const std::int64_t row = i / n;
      error.add(got[i], expected[(row / 3 % 2 * 12 + row / 6 * 4 + row % 3) * n + i % n]);
    }
    CHECK(error.value() <= error_bound(Precision::exact, DType::float32));
  }
}

TEST_CASE("no activation rows, or no weight rows, launch nothing") {
  for (const Device device : devices()) {
    const Weight weight(support::random_blocks(q5_0, 64, 1), q5_0, std::array<std::int64_t, 2>{2, 32}, false, device);
    const Weight no_rows({}, q5_0, std::array<std::int64_t, 2>{0, 32}, false, device);
    const DeviceArray<float> x(device, 32);
    CHECK_NOTHROW(matmul({nullptr, DType::float32, {0, 32}}, weight, {nullptr, DType::float32, {0, 2}}));
    CHECK_NOTHROW(matmul({x.data(), DType::float32, {1, 32}}, no_rows, {nullptr, DType::float32, {1, 0}}));
  }
}

TEST_CASE("the bounds of f16 and bf16 are twice their rounding error") {
  const std::vector<float> values = support::gaussian(200000, 3);
  for (const DType dtype : {DType::float16, DType::bfloat16}) {
    const std::vector<float> rounded = support::to_floats(support::to_bytes(values, dtype), dtype);
    support::RelativeError error;
    for (std::size_t i = 0; i < values.size(); ++i) error.add(rounded[i], values[i]);
    CHECK(error_bound(Precision::exact, dtype) / error.value() == doctest::Approx(2).epsilon(0.01));
  }
}

TEST_SUITE_END();

}  // namespace
}  // namespace rudajit::test
