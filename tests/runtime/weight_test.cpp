// A weight's way back to blocks, to another device, and into slices.
#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "rudajit/error.hpp"
#include "runtime/ops/gguf_kernels.hpp"
#include "support/devices.hpp"
#include "support/selected_case.hpp"
#include "support/system.hpp"
#include "tools/support/host_values.hpp"
#include "tools/support/random_data.hpp"
#include "tools/support/reference.hpp"

namespace rudajit::test {
namespace {

const Format q5_0 = Format::named("q5_0");

void put_word(std::span<std::byte> to, std::span<const std::byte> little, bool big_endian) {
  to[0] = little[big_endian ? 1 : 0];
  to[1] = little[big_endian ? 0 : 1];
}

/// Random blocks, but for the bytes that a quantizer works out from the others.
std::vector<std::byte> quantizers_blocks(Format format, std::int64_t values, bool big_endian) {
  std::vector<std::byte> blocks = support::random_blocks(format, values, 1, big_endian);
  for (std::size_t first = 0; first < blocks.size(); first += format.block_bytes()) {
    const std::span block = std::span(blocks).subspan(first, format.block_bytes());
    for (int i = 0; format.name() == "tq1_0" && i < 52; ++i) {
      const int byte = std::to_integer<int>(block[i]);
      const int digits = i < 48 ? byte * 243 / 256 : byte * 81 / 256 * 3;
      block[i] = static_cast<std::byte>((digits * 256 + 242) / 243);
    }
    for (int i = 0; format.name() == "q8_k" && i < 16; ++i) {
      const auto* levels = reinterpret_cast<const std::int8_t*>(&block[4 + 16 * i]);
      const std::array sum{static_cast<std::int16_t>(std::accumulate(levels, levels + 16, 0))};
      put_word(block.subspan(260 + 2 * i), std::as_bytes(std::span(sum)), big_endian);
    }
    if (format.name() == "q8_1") {
      const std::vector<float> weights = decoded(block, format, big_endian);
      const std::array sum{static_cast<float>(std::accumulate(weights.begin(), weights.end(), 0.0))};
      put_word(block.subspan(2), support::to_bytes(sum, DType::float16), big_endian);
    }
  }
  return blocks;
}

std::vector<float> values_of(const Weight& w) {
  const DeviceArray<float> out(w.device(), w.file_bytes() / w.format().block_bytes() * w.format().block_values());
  dequantize(w, {out.data(), DType::float32, w.shape()});
  return out.read();
}

bool shares_memory(const Weight& a, const Weight& b) {
  return !a.packed().memory.owner_before(b.packed().memory) && !b.packed().memory.owner_before(a.packed().memory);
}

TEST_SUITE_BEGIN("weights");

TEST_CASE("blocks() gives the file's bytes again") {
  for (const Device device : devices()) {
    std::vector<Format> formats = formats_to_cover(device);
    if (!covers_everything(device)) formats.insert(formats.end(), {Format::named("q8_1"), Format::named("q8_k")});
    for (const Format format : formats) {
      for (int order = 0; order < (covers_everything(device) ? 2 : 1); ++order) {
        const bool big_endian = (format.index() + order) % 2 == 1;
        const std::array<std::int64_t, 3> shape{
            2, 17, std::int64_t{format.block_values()} * (format.block_values() == 256 ? 2 : 5)};
        const auto blocks = quantizers_blocks(format, shape[0] * shape[1] * shape[2], big_endian);
        const Weight w(blocks, format, shape, big_endian, device);
        INFO(device.name(), ": ", format.name(), big_endian ? " (big-endian)" : "");
        CHECK(w.big_endian() == big_endian);
        CHECK(w.blocks() == blocks);

        const DeviceArray<std::byte> odd(device, w.file_bytes() + 1);
        w.blocks({odd.data() + 1, w.file_bytes()});
        CHECK(std::ranges::equal(std::span<const std::byte>(odd.read()).subspan(1), blocks));
      }
    }
  }
}

TEST_CASE("a weight moves to every other device") {
  const auto blocks = support::random_blocks(q5_0, 3 * 96, 1, true);
  for (const Device from : devices()) {
    const Weight w(blocks, q5_0, std::array<std::int64_t, 2>{3, 96}, true, from);
    for (const Device to : devices()) {
      const Weight moved = w.to(to);
      CHECK(moved.device() == to);
      CHECK(shares_memory(moved, w) == (from == to));
      CHECK(moved.blocks() == blocks);
      CHECK(values_of(moved) == decoded(blocks, q5_0, true));
    }
  }
}

TEST_CASE("a slice holds its part of the blocks, and shares memory where it can") {
  for (const Device device : devices()) {
    for (const std::vector<std::int64_t>& shape :
         {std::vector<std::int64_t>{40 * 32}, {40, 96}, {40, 3, 32}, {40, 16, 32}, {40, 2, 1, 64}}) {
      const std::int64_t unit = shape.size() == 1 ? 32 : 1;
      const auto blocks =
          support::random_blocks(q5_0, std::reduce(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies()), 1);
      const auto part = [&](std::size_t first, std::size_t end) {
        return std::span(blocks).subspan(first * blocks.size() / 40, (end - first) * blocks.size() / 40);
      };
      const Weight w(blocks, q5_0, shape, false, device);
      for (const auto& [first, end] : {std::pair{0, 40}, {0, 5}, {16, 35}, {19, 40}, {39, 40}, {7, 7}, {40, 40}}) {
        INFO(device.name(), ": ", shape.size(), " axes, from ", first, " to ", end);
        const Weight slice = w.slice(first * unit, end * unit);
        CHECK(slice.shape()[0] == (end - first) * unit);
        CHECK(std::ranges::equal(slice.blocks(), part(first, end)));
        CHECK(values_of(slice) == decoded(part(first, end), q5_0));
        if (first == end) continue;
        CHECK(shares_memory(slice, w) == (shape.size() > 2 || (shape.size() == 2 && first % 16 == 0)));
        if (shape.size() == 1) continue;
        const Weight one = slice[end - first - 1];
        CHECK(std::ranges::equal(one.shape(), std::span(shape).subspan(1)));
        CHECK(values_of(one) == decoded(part(end - 1, end), q5_0));
      }
    }
  }
}

TEST_CASE("a slice that shares a tile with rows of NaN multiplies as its own rows alone") {
  const Format f16 = Format::named("f16");
  std::vector<float> values = support::gaussian(32 * 64, 1);
  std::fill(values.begin() + 21 * 64, values.end(), NAN);
  const auto blocks = support::to_bytes(values, DType::float16);
  const std::vector<float> x = support::gaussian(40 * 64, 2);
  for (const Device device : devices()) {
    const Weight slice = Weight(blocks, f16, std::array<std::int64_t, 2>{32, 64}, false, device).slice(16, 21);
    for (const std::int64_t rows : {1, 40}) {
      const PlacedMatrix out(device, DType::float32, rows, 5, Placement::padded);
      matmul({DeviceArray(device, x).data(), DType::float32, {rows, 64}}, slice, out.view());
      const std::vector<float> got = out.read();
      const auto expected = support::reference_matmul(std::span(x).first(rows * 64), {blocks, f16, 32, 64},
                                                      std::array<std::int64_t, 5>{16, 17, 18, 19, 20});
      support::RelativeError error;
      for (std::size_t i = 0; i < got.size(); ++i) error.add(got[i], expected[i]);
      CHECK(error.value() <= error_bound(Precision::exact, DType::float32));
    }
  }
}

TEST_CASE("a slice or an index that does not fit is refused, with the cause") {
  const Weight w(support::random_blocks(q5_0, 3 * 64, 1), q5_0, std::array<std::int64_t, 2>{3, 64}, false,
                 Device::open("cpu"));
  CHECK(error_of([&] { return w.slice(2, 1); }) == Holds{"from 2 to 1; it must go forwards, within 0 to 3"});
  CHECK(error_of([&] { return w.slice(-1, 1); }) == Holds{"within 0 to 3"});
  CHECK(error_of([&] { return w.slice(0, 4); }) == Holds{"within 0 to 3"});
  CHECK(error_of([&] { return w[0].slice(0, 33); }) == Holds{"q5_0 needs multiples of its block size, 32"});
  CHECK(error_of([&] { return w[0][0]; }) == Holds{"w has one axis"});
  CHECK_THROWS_AS(static_cast<void>(w[3]), IndexError);
  std::vector<std::byte> few(10);
  CHECK(error_of([&] { w.blocks(few); }) == Holds{"out has 10 bytes; [3, 64] in q5_0 takes 132"});
}

TEST_SUITE_END();

}  // namespace
}  // namespace rudajit::test
