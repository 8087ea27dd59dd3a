// matmul_selected on every device.
#include <doctest/doctest.h>

#include <cmath>
#include <random>

#include "rudajit/error.hpp"
#include "runtime/device/cuda/graph.hpp"
#include "support/devices.hpp"
#include "support/selected_case.hpp"
#include "support/system.hpp"
#include "tools/support/random_data.hpp"

namespace rudajit::test {
namespace {

const Format q4_k = Format::named("q4_k");
const Format q5_0 = Format::named("q5_0");

TEST_SUITE_BEGIN("matmul_selected");

// Few picks are taken one by one on a GPU, and many are sorted.
constexpr std::array<std::int64_t, 2> few_and_many{1, 70};

TEST_CASE("experts of every format are within the bound") {
  for (const Device device : devices()) {
    for (std::size_t turn = 0; const Format format : formats_to_cover(device)) {
      for (std::size_t kind = 0; kind < (covers_everything(device) ? 6 : 1); ++kind, ++turn) {
        for (const std::int64_t tokens : few_and_many) {
          check_selected(device, {.format = format,
                                  .experts = 20,
                                  .n = tokens == 1 ? 150 : 20,
                                  .tokens = tokens,
                                  .dtype = all_dtypes[turn % 3],
                                  .precision = all_precisions[turn / 3 % 2],
                                  .big_endian = format.index() % 2 == 1});
        }
      }
    }
  }
}

TEST_CASE("seeded shapes, strides and routings of experts are within the bound") {
  for (const Device device : devices()) {
    std::mt19937 random(7);
    const auto from = [&](std::int64_t least, std::int64_t most) {
      return least + static_cast<std::int64_t>(random() % (most - least + 1));
    };
    for (int round = 0; round < (covers_everything(device) ? 200 : 20); ++round) {
      SelectedCase call{.format = q5_0,
                        .experts = from(1, 12),
                        .n = from(1, 150),
                        .k = 32 * from(1, 26),
                        .tokens = round % 3 == 0 ? 1 : from(2, covers_everything(device) ? 90 : 9),
                        .slots = from(1, 5),
                        .inputs = from(1, 6),
                        .dtype = round % 2 == 0 ? DType::bfloat16 : DType::float32,
                        .x = static_cast<Placement>(from(0, 4)),
                        .out = static_cast<Placement>(from(0, 4)),
                        .slot_major = from(0, 1) == 1,
                        .index_type = from(0, 1) == 1 ? DType::int32 : DType::int64};
      const bool skewed = from(0, 1) == 1;
      for (std::int64_t pick = 0; pick < call.tokens * call.slots; ++pick) {
        call.indices.push_back(from(0, skewed ? from(0, call.experts - 1) : call.experts - 1));
      }
      check_selected(device, call);
    }
  }
}

TEST_CASE("experts of odd widths and few rows are right") {
  for (const Device device : devices()) {
    for (const auto& [k, n] : {std::pair{32, 1}, {96, 3}, {896, 17}, {4544, 3}}) {
      for (const std::int64_t tokens : {1, 7})
        check_selected(device, {.format = q5_0, .n = n, .k = k, .tokens = tokens});
    }
  }
}

TEST_CASE("a token may pick an expert twice, and most experts may be idle") {
  for (const Device device : devices()) {
    check_selected(device, {.format = q5_0, .k = 64, .slots = 3, .inputs = 3, .indices = {2, 0, 2}});
    // The second has more experts than a GPU's sort has threads, and the third more than its shared memory counts.
    for (const std::int64_t experts : {512, 1100, 8200}) {
      SelectedCase call{.format = q5_0, .experts = experts, .n = 3, .k = 32, .tokens = 80, .inputs = 2};
      for (std::int64_t pick = 0; pick < 160; ++pick)
        call.indices.push_back(pick % 5 < 3 ? experts - 1 : pick % 7 * 70);
      check_selected(device, call);
    }
  }
}

TEST_CASE("one expert may take every pick, and long rows of any type") {
  for (const Device device : devices()) {
    SelectedCase call{.format = q5_0, .experts = 40, .n = 130, .k = 896, .tokens = 50};
    call.indices.assign(100, 39);
    check_selected(device, call);
    check_selected(device, {.format = q5_0,
                            .n = 3,
                            .k = 65536,
                            .slots = 3,
                            .inputs = 2,
                            .dtype = DType::float32,
                            .x = Placement::reversed});
  }
}

TEST_CASE("many picks for each expert, and more than one call takes, are within the bound") {
  for (const Device device : devices()) {
    if (!covers_everything(device) && device.name() != "cpu") continue;
    for (const std::int64_t tokens : {20, 40, 90, 300}) {
      check_selected(device, {.format = q4_k, .experts = 3, .n = 140, .k = 768, .tokens = tokens});
    }
    check_selected(device, {.format = q5_0, .n = 2, .k = 32, .tokens = 11000, .slots = 3});
  }
}

TEST_CASE("an expert out of range makes its row NaN, and is reported once") {
  for (const Device device : devices()) {
    for (const std::int64_t bad : {std::int64_t{-1}, std::int64_t{20}, std::int64_t{1} << 32}) {
      for (const std::int64_t tokens : few_and_many) {
        SelectedCase call{.format = q5_0, .experts = 20, .k = 64, .tokens = tokens, .indices = {1, bad}};
        call.dtype = bad == 20 ? DType::float32 : DType::bfloat16;
        call.index_type = bad == -1 ? DType::int32 : DType::int64;
        const SelectedRun thrown(device, call);
        CHECK_THROWS_AS((thrown(), device.synchronize()), IndexError);
        CHECK_NOTHROW(device.synchronize());
        thrown.check();

        const DeviceArray<std::int32_t> status(device, 1);
        const SelectedRun quiet(device, call);
        CHECK_NOTHROW((quiet({.status = status.data()}), device.synchronize()));
        CHECK(status.read()[0] == 1);
        quiet.check();
      }
    }
    SelectedCase all_bad{.format = q5_0, .experts = 20, .k = 64, .tokens = 70};
    all_bad.indices.assign(140, -7);
    const SelectedRun run(device, all_bad);
    CHECK_THROWS_AS((run(), device.synchronize()), IndexError);
    run.check();

    const DeviceArray<std::int32_t> status(device, 1);
    SelectedRun(device, {.format = q5_0, .k = 64})({.status = status.data()});
    CHECK(status.read()[0] == 0);
  }
}

TEST_CASE("extreme activations, and a NaN in one row, stay with their own picks") {
  const std::array<std::function<void(std::span<float>)>, 4> changes{
      [](std::span<float> x) { std::ranges::fill(x, 4096.0F); }, [](std::span<float> x) { x[5] = 1e7F; },
      [](std::span<float> x) { std::ranges::fill(x, 0.0F); }, [](std::span<float> x) { x[5] = NAN; }};
  for (const Device device : devices()) {
    for (const Precision precision : all_precisions) {
      for (const auto& change : changes) {
        for (const std::int64_t tokens : {1, 8}) {
          check_selected(device, {.format = q5_0,
                                  .tokens = tokens,
                                  .inputs = 2,
                                  .dtype = DType::float32,
                                  .precision = precision,
                                  .shape_x = change});
        }
      }
    }
  }
}

TEST_CASE("the same picks give the same bits, on any number of threads") {
  for (const Device device : devices()) {
    const SelectedRun run(device, {.format = q5_0, .experts = 20, .k = 896, .tokens = 70});
    run();
    const std::vector<float> first = run.read();
    for (const int threads : {1, 3}) {
      const ScopedThreads scoped(threads);
      run();
      CHECK(run.read() == first);
    }
  }
}

TEST_CASE("a captured matmul_selected is right after a larger call, and reports a bad index") {
  for (const Device device : real_gpus()) {
    const auto stream = device.create_stream();
    auto* handle = static_cast<CUstream>(stream->handle);
    for (const std::int64_t tokens : few_and_many) {
      const SelectedCase call{.format = q4_k, .experts = 20, .k = 1024, .tokens = tokens, .indices = {1, -1}};
      const DeviceArray<std::int32_t> status(device, 1);
      SelectedRun(device, call)({.status = status.data()});
      const SelectedRun run(device, call);
      const Graph graph(system_driver(), handle, [&] { run({.stream = *stream}); });
      check_selected(device, {.format = q4_k, .tokens = 2000});
      graph.replay(handle);
      CHECK_THROWS_AS(device.synchronize(*stream), IndexError);
      run.check();
    }
  }
}

TEST_CASE("matmul_selected names the argument that does not fit") {
  const Device cpu = Device::open("cpu");
  const Weight w(support::random_blocks(q5_0, 4 * 3 * 32, 1), q5_0, std::array<std::int64_t, 3>{4, 3, 32}, false, cpu);
  std::vector<float> in(2 * 32);
  std::vector<float> results(2 * 2 * 3);
  std::vector<std::int32_t> picks{0, 1, 4, 3};
  const TensorView x(in.data(), DType::float32, {2, 1, 32});
  const TensorView indices(picks.data(), DType::int32, {2, 2});
  const TensorView out(results.data(), DType::float32, {2, 2, 3});
  const auto error = [&](const TensorView& of_x, const Weight& of_w, const TensorView& of_indices,
                         const TensorView& of_out) {
    return error_of([&] { matmul_selected(of_x, of_w, of_indices, of_out); });
  };
  CHECK(error(x, w[0], indices, out) == Holds{"w has shape [3, 32]; it must be [E, N, K]"});
  CHECK(error({in.data(), DType::float32, {2, 32}}, w, indices, out) ==
        Holds{"x has shape [2, 32]; it must be [2, I, 32]"});
  CHECK(error({in.data(), DType::float32, {2, 0, 32}}, w, indices, out) == Holds{"with I above 0"});
  CHECK(error({in.data(), DType::float32, {2, 2, 16}}, w, indices, out) == Holds{"it must be [2, 2, 32]"});
  CHECK(error(x, w, {picks.data(), DType::float32, {2, 2}}, out) ==
        Holds{"indices is float32; it must be one of int32, int64"});
  CHECK(error(x, w, {picks.data(), DType::int32, {4}}, out) == Holds{"indices has shape [4]; it must be [T, S]"});
  CHECK(error(x, w, {picks.data(), DType::int32, {2, 40000}, {0, 0}}, out) == Holds{"S up to 32768"});
  CHECK(error(x, w, indices, {results.data(), DType::float32, {4, 3}}) == Holds{"it must be [2, 2, 3]"});
  CHECK(error(x, w, indices, {in.data(), DType::float32, {2, 2, 3}}) == Holds{"the memory that x spans"});
  CHECK(error(x, w, indices, out) == "indices[1, 0] is 4; it must be from 0 to 3");
  CHECK(error({nullptr, DType::float32, {0, 1, 32}}, w, {nullptr, DType::int32, {0, 2}},
              {nullptr, DType::float32, {0, 2, 3}}) == "no error");
  CHECK(error(x, w, {nullptr, DType::int32, {2, 0}}, {nullptr, DType::float32, {2, 0, 3}}) == "no error");
}

TEST_SUITE_END();

}  // namespace
}  // namespace rudajit::test
