// What is particular to matmul on the CUDA kernels.
#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>

#include "rudajit/tuning.hpp"
#include "runtime/device/cuda/graph.hpp"
#include "support/devices.hpp"
#include "support/matmul_case.hpp"
#include "tools/support/host_values.hpp"
#include "tools/support/random_data.hpp"
#include "tools/support/reference.hpp"

namespace rudajit::test {
namespace {

const Format q4_k = Format::named("q4_k");

TEST_SUITE_BEGIN("CUDA matmul");

TEST_CASE("every plan that tuning tries is within the bound") {
  for (const Device device : cuda_devices()) {
    const Weight like(support::random_blocks(q4_k, 300 * 1280, 1), q4_k, std::array<std::int64_t, 2>{300, 1280}, false,
                      device);
    for (const std::int64_t rows : {3, 16, 300}) {
      const std::vector<NamedPlan> plans = matmul_plans(like, rows, DType::bfloat16, Precision::exact);
      CHECK(plans.size() > 5);
      for (std::size_t i = 0; i < plans.size(); i += covers_everything(device) ? 1 : 4) {
        check_matmul(device, {.format = q4_k,
                              .n = 300,
                              .k = 1280,
                              .rows = rows,
                              .dtype = DType::bfloat16,
                              .bias = Bias::tensor,
                              .plan = &plans[i].choices});
      }
    }
  }
}

TEST_CASE("activations too long for shared memory may have any type and stride") {
  for (const Device device : cuda_devices()) {
    MatmulCase call{.format = q4_k, .n = 70, .k = 16384, .rows = 7, .precision = Precision::fast};
    for (const Placement placement : {Placement::contiguous, Placement::transposed}) {
      call.x = placement;
      check_matmul(device, call);
    }
  }
}

TEST_CASE("f32 on the tensor cores keeps its accuracy over long rows, and its infinities") {
  for (const Device device : cuda_devices()) {
    // Products of one sign leave the tensor cores' rounding nothing to cancel against.
    MatmulCase call{.format = q4_k, .n = 16, .k = 32768, .rows = 16, .shape_x = [](std::span<float> x) {
                      for (float& value : x) value = std::abs(value);
                    }};
    const MatmulOutcome long_rows = run_matmul(device, call);
    support::RelativeError error;
    for (std::size_t i = 0; i < long_rows.got.size(); ++i) error.add(long_rows.got[i], long_rows.expected[i]);
    CHECK(error.value() <= 2e-6);

    call.k = 256;
    call.shape_x = [](std::span<float> x) { x[5] = INFINITY; };
    const MatmulOutcome infinite = run_matmul(device, call);
    CHECK(std::ranges::equal(std::span(infinite.got).first(call.n), std::span(infinite.expected).first(call.n)));
  }
}

TEST_CASE("narrow codes, and grids of either entry size, are right as pairs of halves") {
  for (const Device device : cuda_devices()) {
    for (const auto& [name, rows] : {std::pair{"q2_k", 1}, {"q3_k", 2}, {"q1_0", 7}, {"iq3_xxs", 1}}) {
      check_matmul(device, {.format = Format::named(name), .n = 520, .k = 768, .rows = rows, .dtype = DType::bfloat16});
    }
  }
}

TEST_CASE("a chain of calls, each reading the one before, gives what calls with waits between them give") {
  constexpr std::int64_t side = 1024;
  for (const Device device : cuda_devices()) {
    const Weight weight(support::random_blocks(q4_k, side * side, 1), q4_k, std::array{side, side}, false, device);
    const auto stream = device.create_stream();
    for (const std::int64_t rows : {1, 16, 50}) {
      const auto chain = [&](bool waits) {
        const auto start = support::to_bytes(support::gaussian(rows * side, 2), DType::bfloat16);
        const std::array buffers{support::to_device(device, start), support::to_device(device, start)};
        const int links = covers_everything(device) ? 40 : 2;
        const auto calls = [&](Stream on) {
          for (int i = 0; i < links; ++i) {
            matmul({buffers[i % 2].get(), DType::bfloat16, {rows, side}}, weight,
                   {buffers[1 - i % 2].get(), DType::bfloat16, {rows, side}}, {.stream = on});
            if (waits) device.synchronize(on);
          }
        };
        // A graph has its launches as close together as they can be.
        waits ? calls(*stream) : static_cast<void>(device.time(calls));
        return support::from_device(device, buffers[0].get(), DType::bfloat16, rows * side);
      };
      const std::vector<float> expected = chain(true);
      CHECK(chain(false) == expected);
    }
  }
}

TEST_CASE("a graph captured at 8 or 50 rows is right after a call with 4,096") {
  constexpr std::int64_t n = 300;
  constexpr std::int64_t k = 2048;
  const auto blocks = support::random_blocks(q4_k, n * k, 1);
  const std::vector<float> values = support::gaussian(4096 * k, 2);
  for (const Device device : real_gpus()) {
    const Weight weight(blocks, q4_k, std::array{n, k}, false, device);
    const DeviceArray<float> x(device, values);
    const auto stream = device.create_stream();
    auto* handle = static_cast<CUstream>(stream->handle);
    const auto call = [&](std::int64_t rows, const DeviceArray<float>& out) {
      matmul({x.data(), DType::float32, {rows, k}}, weight, {out.data(), DType::float32, {rows, n}},
             {.precision = Precision::fast, .stream = *stream});
    };
    for (const std::int64_t rows : {8, 50}) {
      const DeviceArray<float> other(device, 4096 * n);
      const DeviceArray<float> out(device, rows * n);
      call(rows, other);
      const Graph graph(system_driver(), handle, [&] { call(rows, out); });
      call(4096, other);
      graph.replay(handle);

      const std::vector<float> got = out.read(*stream);
      const auto expected = support::reference_matmul(std::span(values).first(rows * k), {blocks, q4_k, n, k},
                                                      support::sample_indices(n, n, 0));
      support::RelativeError error;
      for (std::size_t i = 0; i < got.size(); ++i) error.add(got[i], expected[i]);
      CHECK(error.value() <= error_bound(Precision::fast, DType::float32));
    }
  }
}

TEST_SUITE_END();

}  // namespace
}  // namespace rudajit::test
