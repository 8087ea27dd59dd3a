// The CPU kernels at every level that this machine runs. The other tests see only the best one.
#include <doctest/doctest.h>

#include <cstring>

#include "codegen/target.hpp"
#include "support/devices.hpp"
#include "support/matmul_case.hpp"
#include "tools/support/random_data.hpp"

namespace rudajit::test {
namespace {

std::vector<Device> cpu_levels() {
  std::vector<Device> levels;
  for (const std::string name : {"x86-64", "x86-64-v3", "x86-64-v4", "x86-64-v4-vnni", "armv8-a", "armv8.2-a"}) {
    if (cpu_runs(Target::named(name).cpu)) {
      levels.push_back(Device::open("cpu:" + name));
    } else if (name.starts_with(Target::native_cpu().name().substr(0, 3))) {
      report_skipped("this CPU does not run " + name);
    }
  }
  return levels;
}

void check_everything(const Device& device, Format format) {
  for (const Precision precision : all_precisions) {
    for (const std::int64_t rows : {1, 2, 3, 7, 30}) {
      check_matmul(device, {.format = format, .n = 530, .k = 512, .rows = rows, .precision = precision});
    }
  }
  const auto blocks = support::random_blocks(format, 19 * 512, 1, true);
  std::vector<float> expected(19 * 512);
  std::vector<float> got(expected.size());
  format.decode(blocks, true, expected);
  dequantize(Weight(blocks, format, std::array<std::int64_t, 2>{19, 512}, true, device),
             {got.data(), DType::float32, {19, 512}});
  CHECK_MESSAGE(got == expected, device.name(), " ", format.name());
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

TEST_CASE("the largest codes by the largest activations overflow no integer sum") {
  struct Extreme {
    const char* format;
    int fill;      ///< every byte but the scale's
    int scale_at;  ///< of an f16, which is set to 1
    float weight;
  };
  const std::array<Extreme, 3> extremes{{{"q5_0", 0xff, 0, 15}, {"q8_0", 0x80, 0, -128}, {"q8_0", 0x7f, 0, 127}}};
  constexpr std::int64_t k = 256;
  const std::vector<float> x(k, -3);
  for (const Device& device : cpu_levels()) {
    for (const Extreme& extreme : extremes) {
      const Format format = Format::named(extreme.format);
      std::vector blocks(k / format.block_values() * format.block_bytes(), static_cast<std::byte>(extreme.fill));
      for (std::size_t at = extreme.scale_at; at < blocks.size(); at += format.block_bytes()) {
        std::memcpy(&blocks[at], "\x00\x3c", 2);
      }
      float sum = 0;
      matmul({x.data(), DType::float32, {k}}, Weight(blocks, format, std::array<std::int64_t, 2>{1, k}, false, device),
             {&sum, DType::float32, {1}}, {.precision = Precision::fast});
      CHECK_MESSAGE(sum == doctest::Approx(-3 * k * extreme.weight), device.name(), " ", extreme.format);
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
