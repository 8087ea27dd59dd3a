// The CPU kernels at every level that this machine runs. The other tests see only the best one.
#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "codegen/target.hpp"
#include "common/base.hpp"
#include "support/devices.hpp"
#include "support/matmul_case.hpp"
#include "tools/support/random_data.hpp"
#include "tools/support/reference.hpp"

namespace rudajit::test {
namespace {

std::vector<Device> cpu_levels() {
  std::vector<Device> levels;
  for (const std::string name :
       {"x86-64", "x86-64-v3", "x86-64-v4", "x86-64-v4-vnni", "x86-64-v4-bf16", "armv8-a", "armv8.2-a"}) {
    if (cpu_runs(Target::named(name).cpu)) {
      levels.push_back(Device::open("cpu:" + name));
    } else if (name.starts_with(Target::native_cpu().name().substr(0, 3))) {
      report_skipped("this CPU does not run " + name);
    }
  }
  return levels;
}

/// Dequantizing, gathering and the way back to the file.
void check_rows(const Weight& weight, std::span<const std::byte> blocks) {
  const Format format = weight.format();
  const bool big_endian = weight.big_endian();
  const std::int64_t n = weight.shape()[0];
  const std::int64_t k = weight.shape()[1];
  INFO(weight.device().name(), " ", format.name(), ", ", n, " rows");
  std::vector<float> expected(n * k);
  format.decode(blocks, big_endian, expected);

  std::vector<float> got(n * k);
  dequantize(weight, {got.data(), DType::float32, {n, k}});
  CHECK(got == expected);

  std::vector<std::int64_t> backwards(n);
  std::iota(backwards.rbegin(), backwards.rend(), 0);
  got.assign(n * k, 0);
  gather(weight, {backwards.data(), DType::int64, {n}}, {&got[(n - 1) * k], DType::float32, {n, k}, {-k, 1}});
  CHECK(got == expected);

  const std::vector<std::byte> again = weight.blocks();
  format.decode(again, big_endian, got);
  CHECK(got == expected);
  // Random blocks of these three have bytes that no quantizer writes.
  if (format.name() != "q8_1" && format.name() != "q8_k" && format.name() != "tq1_0")
    CHECK(std::ranges::equal(again, blocks));
}

/// With a short last strip and chunk, where the format allows.
void check_rows(const Device& device, Format format, bool big_endian) {
  constexpr std::int64_t n = 19;
  const std::int64_t k = round_up(567, format.block_values());
  const auto blocks = support::random_blocks(format, n * k, 1, big_endian);
  check_rows(Weight(blocks, format, std::array{n, k}, big_endian, device), blocks);
}

void check_everything(const Device& device, Format format) {
  for (const Precision precision : all_precisions) {
    for (const std::int64_t rows : {1, 2, 3, 7, 30}) {
      check_matmul(device, {.format = format, .n = 530, .k = 512, .rows = rows, .precision = precision});
    }
  }
  for (const std::int64_t rows : {7, 30}) {
    check_matmul(device, {.format = format, .n = 530, .k = 512, .rows = rows, .dtype = DType::bfloat16});
  }
}

TEST_SUITE_BEGIN("host compiler");

TEST_CASE("every CPU level multiplies each family within its bound") {
  for (std::size_t level = 0; const Device& device : cpu_levels()) {
    const std::vector<Format> formats = formats_to_cover(device);
    // Each family meets both kernels and both precisions, though not at every level.
    for (std::size_t turn = level++; const Format format : formats) {
      if (formats.size() == Format::all().size()) check_everything(device, format);
      check_matmul(device, {.format = format,
                            .n = 530,
                            .k = format.block_values() > 32 ? 512 : 352,
                            .rows = turn % 2 == 0 ? 1 : 30,
                            .dtype = all_dtypes[turn % 3],
                            .precision = turn % 4 == 0 || turn % 8 == 5 ? Precision::exact : Precision::fast,
                            .bias = Bias::tensor});
      ++turn;
    }
  }
}

TEST_CASE("every CPU level gives back a weight's values, rows and blocks") {
  for (std::size_t level = 0; const Device& device : cpu_levels()) {
    const std::vector<Format> formats = formats_to_cover(device);
    for (std::size_t turn = level++; const Format format : formats) {
      if (covers_everything(device) || turn % 3 == 0) check_rows(device, format, turn % 2 == 0);
      ++turn;
    }
  }
}

TEST_CASE("a vocabulary's table, which has a layout of its own, serves every operation, and so do its slices") {
  const Device device = Device::open("cpu");
  for (const Format format : formats_to_cover(device)) {
    constexpr std::int64_t n = 16003;
    const std::int64_t k = round_up(288, std::max(format.block_values(), 32));
    const auto blocks = support::random_blocks(format, n * k, 1);
    const Weight table(blocks, format, std::array{n, k}, false, device);
    const auto row_bytes = static_cast<std::int64_t>(blocks.size()) / n;
    // The first shares the table's memory, and the second is a copy.
    for (const std::int64_t first : {n - 531, n - 20}) {
      check_rows(table.slice(first, n), std::span(blocks).subspan(first * row_bytes));
    }

    for (const auto& [rows, precision] : {std::pair{1, Precision::exact}, {30, Precision::fast}}) {
      const std::vector<float> x = support::gaussian(rows * k, 2);
      std::vector<float> got(rows * n);
      matmul({x.data(), DType::float32, {rows, k}}, table, {got.data(), DType::float32, {rows, n}},
             {.precision = precision});
      const auto columns = support::sample_indices(2048 / rows + 1, n, 3);
      support::RelativeError error;
      for (int row = 0; row < rows; ++row) {
        error.add(std::span(got).subspan(row * n, n), columns,
                  support::reference_matmul(std::span(x).subspan(row * k, k), {blocks, format, n, k}, columns));
      }
      CHECK_MESSAGE(error.value() <= error_bound(precision, DType::float32), format.name(), ", ", rows, " rows");
    }
  }
}

TEST_CASE("16-bit sums hold activations of one sign and size, which no Gaussian row has") {
  const Device device = cpu_levels().at(std::min<std::size_t>(cpu_levels().size() - 1, 1));
  for (const char* name : {"iq2_xxs", "iq4_nl", "q2_k"}) {
    check_matmul(device, {.format = Format::named(name),
                          .n = 530,
                          .k = 512,
                          .rows = 30,
                          .precision = Precision::fast,
                          .shape_x = [](std::span<float> x) {
                            for (float& value : x) value = 1 + value / 64;
                          }});
  }
}

TEST_CASE("a few large activations leave the rounding of the other blocks as fine as it was") {
  for (const Device& device : cpu_levels()) {
    for (const auto& [name, rows] : {std::pair("q8_0", 30), {"q4_1", 7}}) {
      // Both calls round the large block alike, so their difference is that of the small ones.
      const auto outcome = [&, name = name, rows = rows](float small) {
        return run_matmul(device, {.format = Format::named(name),
                                   .n = 530,
                                   .k = 512,
                                   .rows = rows,
                                   .precision = Precision::fast,
                                   .shape_x = [=](std::span<float> x) {
                                     for (std::size_t i = 0; i < x.size(); ++i) x[i] *= i % 256 / 32 == 5 ? 100 : small;
                                   }});
      };
      const MatmulOutcome all = outcome(1);
      const MatmulOutcome large = outcome(0);
      double error = 0;
      double size = 0;
      for (std::size_t i = 0; i < all.got.size(); ++i) {
        const double expected = all.expected[i] - large.expected[i];
        error += std::pow(all.got[i] - large.got[i] - expected, 2);
        size += expected * expected;
      }
      CHECK_MESSAGE(std::sqrt(error / size) < 1.5e-2, device.name(), " ", name);
    }
  }
}

TEST_CASE("bf16 activations are within their bound where they are multiplied as they are") {
  for (const auto& [name, rows] : {std::pair{"bf16", 3}, {"bf16", 27}, {"f16", 30}, {"q4_k", 9}}) {
    const Format format = Format::named(name);
    check_matmul(Device::open("cpu"), {.format = format,
                                       .n = 530,
                                       .k = round_up(567, format.block_values()),
                                       .rows = rows,
                                       .dtype = DType::bfloat16});
  }
}

TEST_CASE("the largest codes by the largest activations overflow no integer sum") {
  struct Extreme {
    const char* format;
    int fill;      ///< every byte but the scale's
    int scale_at;  ///< of an f16, which is set to 1
    float weight;
    std::int64_t rows;
    float x;
  };
  const std::array<Extreme, 5> extremes{{{"q5_0", 0xff, 0, 15, 1, -3},
                                         {"q8_0", 0x80, 0, -128, 1, -3},
                                         {"q8_0", 0x7f, 0, 127, 1, -3},
                                         {"q8_0", 0x80, 0, -128, 12, 3},
                                         {"q8_0", 0x80, 0, -128, 12, -3}}};
  constexpr std::int64_t k = 256;
  for (const Device& device : cpu_levels()) {
    for (const Extreme& extreme : extremes) {
      const Format format = Format::named(extreme.format);
      std::vector blocks(k / format.block_values() * format.block_bytes(), static_cast<std::byte>(extreme.fill));
      for (std::size_t at = extreme.scale_at; at < blocks.size(); at += format.block_bytes()) {
        std::memcpy(&blocks[at], "\x00\x3c", 2);
      }
      const std::vector<float> x(extreme.rows * k, extreme.x);
      std::vector<float> sums(extreme.rows);
      matmul({x.data(), DType::float32, {extreme.rows, k}},
             Weight(blocks, format, std::array<std::int64_t, 2>{1, k}, false, device),
             {sums.data(), DType::float32, {extreme.rows, 1}}, {.precision = Precision::fast});
      CHECK_MESSAGE(sums[0] == doctest::Approx(extreme.x * k * extreme.weight), device.name(), " ", extreme.format);
    }
  }
}

TEST_CASE("formats with a decoding of their own are right on this CPU") {
  // Subscales folded into the bytes; flips in the header; entries of four values; scales of one byte; plain bf16.
  for (const char* name : {"q2_k", "q3_k", "iq1_m", "iq3_s", "nvfp4", "q1_0", "bf16"}) {
    check_matmul(Device::open("cpu"),
                 {.format = Format::named(name), .n = 140, .k = 512, .rows = 30, .precision = Precision::fast});
  }
}

TEST_SUITE_END();

}  // namespace
}  // namespace rudajit::test
