#include <doctest/doctest.h>

#include "support/devices.hpp"
#include "support/matmul_case.hpp"
#include "tools/support/host_values.hpp"
#include "tools/support/random_data.hpp"

namespace rudajit::test {
namespace {

std::vector<float> decoded(Format format, std::span<const std::byte> blocks, bool big_endian, DType dtype) {
  std::vector<float> values(blocks.size() / format.block_bytes() * format.block_values());
  format.decode(blocks, big_endian, values);
  return support::to_floats(support::to_bytes(values, dtype), dtype);
}

void check_dequantize(Device device, Format format, bool big_endian, DType dtype, Placement placement) {
  INFO(device.name(), ": ", format.name(), " to ", name_of(dtype), ", big-endian ", big_endian);
  const std::int64_t n = 19;
  const std::int64_t k = format.block_values() == 1 ? 139 : 5 * format.block_values();
  const auto blocks = support::random_blocks(format, n * k, 5, big_endian);
  const PlacedMatrix out(device, dtype, n, k, placement);
  dequantize(Weight(blocks, format, std::array{n, k}, big_endian, device), out.view());
  CHECK(out.read() == decoded(format, blocks, big_endian, dtype));
}

/// The byte order and the type are in different kernels, so they need not meet in every pair.
void check_formats(DType dtype) {
  const int turn = static_cast<int>(dtype);
  for (const Device device : devices()) {
    for (const Format format : Format::all()) {
      if (!covers_everything(device) && format.index() % 3 != turn) continue;
      check_dequantize(device, format, (format.index() + turn) % 2 == 1, dtype,
                       static_cast<Placement>((format.index() + turn) % 5));
    }
  }
}

TEST_SUITE_BEGIN("dequantize");

TEST_CASE("packing keeps the file's values: float32") { check_formats(DType::float32); }
TEST_CASE("packing keeps the file's values: float16") { check_formats(DType::float16); }
TEST_CASE("packing keeps the file's values: bfloat16") { check_formats(DType::bfloat16); }

TEST_CASE("a transposed result is written in whole and in partial squares") {
  for (const Device device : devices()) {
    for (const DType dtype : {DType::float32, DType::bfloat16}) {
      for (const char* name : {"q5_0", "f16"}) {
        const Format format = Format::named(name);
        const std::array<std::int64_t, 2> shape{37, 512 + std::max(format.block_values(), 19)};
        const auto blocks = support::random_blocks(format, shape[0] * shape[1], 5);
        const PlacedMatrix out(device, dtype, shape[0], shape[1], Placement::transposed);
        dequantize(Weight(blocks, format, shape, false, device), out.view());
        CHECK(out.read() == decoded(format, blocks, false, dtype));
      }
    }
  }
}

TEST_CASE("a weight may have one axis, or more than two") {
  const Format format = Format::named("q5_0");
  const auto blocks = support::random_blocks(format, 1920, 6);
  for (const Device device : devices()) {
    for (const std::vector<std::int64_t>& shape : {std::vector<std::int64_t>{1920}, {2, 3, 5, 64}}) {
      const DeviceArray<float> out(device, 1920);
      dequantize(Weight(blocks, format, shape, false, device), {out.data(), DType::float32, shape});
      CHECK(out.read() == decoded(format, blocks, false, DType::float32));
    }
  }
}

TEST_SUITE_END();

}  // namespace
}  // namespace rudajit::test
