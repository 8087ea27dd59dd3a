// gather, add and multiply on every device. Each result is one rounding of a known value, so they compare exactly.
#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "rudajit/error.hpp"
#include "runtime/ops/gguf_kernels.hpp"
#include "support/devices.hpp"
#include "support/selected_case.hpp"
#include "support/system.hpp"
#include "tools/support/host_values.hpp"
#include "tools/support/random_data.hpp"

namespace rudajit::test {
namespace {

const Format q5_0 = Format::named("q5_0");

bool same_values(std::span<const float> got, std::span<const float> expected) {
  return std::ranges::equal(got, expected, [](float a, float b) { return a == b || (std::isnan(a) && std::isnan(b)); });
}

struct GatherCase {
  Format format;
  std::int64_t n = 0;
  std::int64_t k = 0;
  std::vector<std::int64_t> indices;
  std::int64_t outer = 1;
  DType dtype = DType::float32;
  DType index_type = DType::int64;
  bool big_endian = false;
  bool strided = false;
  Placement out = Placement::contiguous;
  std::int32_t* status = nullptr;
};

/// Returns whether the call, or the wait after it, threw IndexError.
bool check_gather(Device device, const GatherCase& call) {
  const auto blocks = support::random_blocks(call.format, call.n * call.k, 1, call.big_endian);
  const Weight w(blocks, call.format, std::array{call.n, call.k}, call.big_endian, device);
  const std::vector<float> table = rounded(decoded(blocks, call.format, call.big_endian), call.dtype);
  std::vector<float> expected;
  for (const std::int64_t row : call.indices) {
    for (std::int64_t i = 0; i < call.k; ++i)
      expected.push_back(row >= 0 && row < call.n ? table[row * call.k + i] : NAN);
  }
  const PlacedIndices indices(device, call.indices, call.outer, call.index_type, call.strided);
  const PlacedMatrix out(device, call.dtype, std::ssize(call.indices), call.k, call.out,
                         std::vector<float>(expected.size(), 777));
  bool threw = false;
  try {
    gather(w, indices.view(), split_rows(out.view(), call.outer), {.status = call.status});
    device.synchronize();
  } catch (const IndexError&) {
    threw = true;
  }
  INFO(device.name(), ": ", call.format.name(), " ", call.n, "x", call.k, " to ", name_of(call.dtype));
  CHECK(same_values(out.read(), expected));
  return threw;
}

struct ElementwiseCase {
  Format format;
  std::int64_t k = 0;
  std::int64_t outer = 1;
  std::int64_t inner = 1;
  DType dtype = DType::float32;
  bool big_endian = false;
  bool swapped = false;  ///< x's two leading axes, so that they do not merge
  Placement x = Placement::contiguous;
  Placement out = Placement::contiguous;
};

void check_elementwise(Device device, const ElementwiseCase& call) {
  const auto blocks = support::random_blocks(call.format, call.k, 1, call.big_endian);
  const Weight w(blocks, call.format, std::array{call.k}, call.big_endian, device);
  const std::vector<float> vector = decoded(blocks, call.format, call.big_endian);
  const std::int64_t rows = call.outer * call.inner;
  const std::vector<float> values = rounded(support::gaussian(rows * call.k, 2), call.dtype);
  const PlacedMatrix x(device, call.dtype, rows, call.k, call.x, values);
  const PlacedMatrix out(device, call.dtype, rows, call.k, call.out);
  std::vector<float> sums;
  std::vector<float> products;
  for (std::int64_t row = 0; row < rows; ++row) {
    const std::int64_t from = call.swapped ? row % call.inner * call.outer + row / call.inner : row;
    for (std::int64_t i = 0; i < call.k; ++i) {
      sums.push_back(values[from * call.k + i] + vector[i]);
      products.push_back(values[row * call.k + i] * vector[i]);
    }
  }
  INFO(device.name(), ": ", call.format.name(), " ", call.outer, "x", call.inner, "x", call.k, " ",
       name_of(call.dtype));
  add(split_rows(x.view(), call.outer, call.swapped), w, split_rows(out.view(), call.outer));
  CHECK(same_values(out.read(), rounded(sums, call.dtype)));
  multiply(x.view(), w, x.view());
  CHECK(same_values(x.read(), rounded(products, call.dtype)));
}

TEST_SUITE_BEGIN("gather, add and multiply");

TEST_CASE("gathered rows and added vectors of every format have the file's values") {
  for (const Device device : devices()) {
    for (std::size_t turn = 0; const Format format : formats_to_cover(device)) {
      for (int kind = 0; kind < (covers_everything(device) ? 3 : 1); ++kind, ++turn) {
        const DType dtype = all_dtypes[turn % 3];
        const bool big_endian = (format.index() + kind) % 2 == 1;
        CHECK(!check_gather(device, {.format = format,
                                     .n = 19,
                                     .k = 1280,
                                     .indices = {18, 0, 7, 7, 12},
                                     .dtype = dtype,
                                     .big_endian = big_endian}));
        check_elementwise(device, {.format = format, .k = 512, .inner = 3, .dtype = dtype, .big_endian = big_endian});
      }
    }
  }
}

TEST_CASE("seeded shapes and strides gather, add and multiply exactly") {
  const Format f16 = Format::named("f16");
  for (const Device device : devices()) {
    std::mt19937 random(3);
    const auto from = [&](std::int64_t least, std::int64_t most) {
      return least + static_cast<std::int64_t>(random() % (most - least + 1));
    };
    const auto placement = [&] { return static_cast<Placement>(std::max<std::int64_t>(from(-1, 4), 0)); };
    for (int round = 0; round < (covers_everything(device) ? 300 : 40); ++round) {
      const Format format = round % 2 == 0 ? q5_0 : f16;
      const std::int64_t k = round < 8 ? std::array{32, 96, 896, 4544}[round / 2] : format.block_values() * from(1, 70);
      const DType dtype = round % 4 < 2 ? DType::float32 : DType::bfloat16;
      GatherCase call{.format = format,
                      .n = round < 8 ? std::array{1, 3, 17}[round % 3] : from(1, 40),
                      .k = k,
                      .indices = {},
                      .outer = from(1, 4),
                      .dtype = dtype,
                      .index_type = from(0, 1) == 1 ? DType::int32 : DType::int64,
                      .strided = from(0, 1) == 1,
                      .out = placement()};
      call.indices.resize(call.outer * from(1, 5));
      std::ranges::generate(call.indices, [&] { return from(0, call.n - 1); });
      CHECK(!check_gather(device, call));
      check_elementwise(device,
                        {format, k, from(1, 4), from(1, 5), dtype, false, from(0, 1) == 1, placement(), placement()});
    }
    GatherCase many{.format = q5_0, .n = 33, .k = 32, .indices = std::vector<std::int64_t>(1100)};
    std::ranges::generate(many.indices, [&] { return from(0, 32); });
    CHECK(!check_gather(device, many));
  }
}

TEST_CASE("many rows are added and multiplied from any placement to any other") {
  for (const Device device : devices()) {
    for (int pair = 0; pair < 5 * 5; ++pair) {
      for (const DType dtype : {DType::float32, DType::bfloat16}) {
        check_elementwise(device, {Format::named("f16"), 256 + pair * 3, 1, pair % 2 == 0 ? 37 : 70, dtype, false,
                                   false, static_cast<Placement>(pair / 5), static_cast<Placement>(pair % 5)});
      }
    }
  }
}

TEST_CASE("a row out of range is NaN, and is reported once") {
  for (const Device device : devices()) {
    for (const std::int64_t bad : {std::int64_t{-1}, std::int64_t{17}, std::int64_t{1} << 32}) {
      GatherCase call{.format = q5_0, .n = 17, .k = 1056, .indices = {16, bad, 0}};
      call.index_type = bad == -1 ? DType::int32 : DType::int64;
      call.out = bad == 17 ? Placement::reversed : Placement::contiguous;
      CHECK(check_gather(device, call));
      CHECK_NOTHROW(device.synchronize());
      const DeviceArray<std::int32_t> status(device, 1);
      call.status = status.data();
      CHECK(!check_gather(device, call));
      CHECK(status.read()[0] == 1);
    }
  }
}

TEST_CASE("the last row of more than 2^32 values is gathered") {
  const Format format = Format::named("q1_0");
  constexpr std::int64_t k = 4096;
  constexpr std::int64_t n = (1 << 20) + 3;
  const auto last = support::random_blocks(format, k, 1);
  for (const Device device : devices()) {
    if (device.name().starts_with("sim")) continue;  // it would pack for hours; the next test covers it
    std::vector<std::byte> blocks(n * last.size());
    std::ranges::copy_backward(last, blocks.end());
    const Weight w(blocks, format, std::array{n, k}, false, device);
    const PlacedMatrix out(device, DType::float32, 1, k, Placement::contiguous);
    gather(w, PlacedIndices(device, {n - 1}, 1).view(), split_rows(out.view(), 1));
    CHECK(out.read() == decoded(last, format));
    CHECK(w[n - 1].blocks() == last);
  }
}

TEST_CASE("a row that lies more than 2^32 bytes into its weight is gathered") {
  constexpr std::int64_t k = 1024;
  constexpr int tiles = 1 << 21;
  const auto blocks = support::random_blocks(q5_0, slice_rows * k, 1);
  for (const Device device : devices()) {
    // Only the last tile of this weight is there.
    PackedWeight weight = Weight(blocks, q5_0, std::array<std::int64_t, 2>{slice_rows, k}, false, device).packed();
    weight.memory = Buffer(weight.memory, weight.memory.get() - (tiles - 1) * weight.matrix_bytes);
    weight.extent.rows *= tiles;
    weight.matrix_bytes *= tiles;
    const DeviceArray<std::int32_t> words(device, std::vector<std::int32_t>{tiles * slice_rows - 1, 0});
    const DeviceArray<float> out(device, k);
    gguf_kernels(device.backend().target())
        .gather({weight,
                 1,
                 1,
                 {words.data(), 0, 0, false},
                 {{out.data(), 0, 1, Element::float32}, 0},
                 {words.data() + 1, 1},
                 {}});
    CHECK(out.read() == decoded(std::span(blocks).last(blocks.size() / slice_rows), q5_0));
  }
}

TEST_CASE("one index gives one row, and leading axes that do not merge are each right") {
  const auto blocks = support::random_blocks(q5_0, 2 * 32, 1);
  const std::vector<float> table = decoded(blocks, q5_0);
  for (const Device device : devices()) {
    const Weight w(blocks, q5_0, std::array<std::int64_t, 2>{2, 32}, false, device);
    const DeviceArray<std::int32_t> one(device, std::vector{1});
    const DeviceArray<float> row(device, 32);
    gather(w, {one.data(), DType::int32, {}}, {row.data(), DType::float32, {32}});
    CHECK(std::ranges::equal(row.read(), std::span(table).last(32)));

    const std::vector<float> values = support::gaussian(2 * 3 * 4 * 32, 2);
    const DeviceArray<float> x(device, values);
    const DeviceArray<float> out(device, values.size());
    add({x.data(), DType::float32, {2, 3, 4, 32}, {32, 64, 192, 1}}, w.slice(0, 1),
        {out.data(), DType::float32, {2, 3, 4, 32}});
    std::vector<float> expected(values.size());
    for (int i = 0; i < std::ssize(values); ++i) {
      expected[i] = values[i / 384 * 32 + i / 128 % 3 * 64 + i / 32 % 4 * 192 + i % 32] + table[i % 32];
    }
    CHECK(out.read() == expected);
  }
}

TEST_CASE("gather and add name the argument that does not fit") {
  const Weight w(support::random_blocks(q5_0, 2 * 32, 1), q5_0, std::array<std::int64_t, 2>{2, 32}, false,
                 Device::open("cpu"));
  std::vector<float> memory(96);
  const std::vector<std::int64_t> rows{1, -5};
  const TensorView indices(rows.data(), DType::int64, {2});
  const TensorView out(memory.data(), DType::float32, {2, 32});
  CHECK(error_of([&] { gather(w[0], indices, out); }) == Holds{"w has shape [32]; it must be [N, K]"});
  CHECK(error_of([&] { gather(w, {rows.data(), DType::int64, {1}}, out); }) == Holds{"it must be [1, 32]"});
  CHECK_THROWS_AS(gather(w, {rows.data(), DType::uint8, {2}}, out), TypeError);
  CHECK(error_of([&] { gather(w, {memory.data(), DType::int32, {2}}, out); }) == Holds{"memory that indices spans"});
  CHECK(error_of([&] { gather(w, indices, out); }) == "indices[1] is -5; it must be from 0 to 1");
  CHECK_NOTHROW(gather(w, {nullptr, DType::int32, {0}}, {nullptr, DType::float32, {0, 32}}));

  CHECK(error_of([&] { add(out, w, out); }) == Holds{"w has shape [2, 32]; it must be [K]"});
  CHECK(error_of([&] { add({memory.data(), DType::float32, {2, 16}}, w[0], out); }) == Holds{"it must be [2, 32]"});
  CHECK_THROWS_AS(multiply({memory.data(), DType::float16, {2, 32}}, w[0], out), TypeError);
  CHECK(error_of([&] { add({&memory[32], DType::float32, {2, 32}}, w[0], out); }) == Holds{"they must be apart"});
  CHECK_NOTHROW(add({nullptr, DType::float32, {0, 32}}, w[0], {nullptr, DType::float32, {0, 32}}));
}

TEST_SUITE_END();

}  // namespace
}  // namespace rudajit::test
