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

TEST_SUITE_BEGIN("dequantize");

TEST_CASE("every format comes back from packing with the file's values") {
  for (const Device device : devices()) {
    const bool everything = covers_everything(device);
    for (int turn = 0; const Format format : Format::all()) {
      for (int i = 0; i < (everything ? 6 : 1); ++i, ++turn) {
        check_dequantize(device, format, turn % 2 == 1, all_dtypes[turn % 3], static_cast<Placement>(turn % 5));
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
