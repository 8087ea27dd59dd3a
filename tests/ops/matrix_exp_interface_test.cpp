// The shapes, errors, plans and manifests of matrix_exp, and its C function.
#include <doctest/doctest.h>

#include <cmath>
#include <set>

#include "rudajit/c/matrix_exp.h"
#include "rudajit/error.hpp"
#include "rudajit/matrix_exp.hpp"
#include "runtime/binaries.hpp"
#include "runtime/manifest/manifest.hpp"
#include "runtime/ops/matrix_exp/check.hpp"
#include "support/devices.hpp"
#include "support/system.hpp"

namespace rudajit::test {
namespace {

using enum DType;

std::vector<expm::Problem> problems_of(int order) {
  std::vector<expm::Problem> problems;
  for (const DType dtype : {float32, float64, complex64, complex128}) {
    problems.push_back(expm::problem_of(std::array<std::int64_t, 2>{order, order}, dtype, false, {}));
  }
  return problems;
}

/// Matrix i is [[0, i], [0, 0]], whose exponential is that plus I.
std::vector<float> shears(int count, float diagonal) {
  std::vector<float> values;
  for (int i = 0; i < count; ++i) values.insert(values.end(), {diagonal, static_cast<float>(i), 0, diagonal});
  return values;
}

TEST_SUITE_BEGIN("matrix_exp");

TEST_CASE("a batch may have no axis, many that do not merge, a repeated matrix, or nothing in it") {
  constexpr int axes = 9;
  constexpr int count = 1 << axes;
  for (const Device device : devices()) {
    const DeviceArray in(device, shears(count, 0));
    const DeviceArray<float> out(device, 4 * count);
    const auto rounded = [&] {
      std::vector<float> values = out.read();
      for (float& value : values) value = std::round(value * 16) / 16;
      return values;
    };
    // The input's batch axes are in reverse, so the bits of a matrix's number are too.
    std::vector<std::int64_t> strides(axes);
    for (int axis = 0; axis < axes; ++axis) strides[axis] = 4 << axis;
    strides.insert(strides.end(), {2, 1});
    const std::vector<std::int64_t> shape(axes + 2, 2);
    matrix_exp(device, {in.data(), float32, shape, strides}, {out.data(), float32, shape});
    std::vector<float> expected = shears(count, 1);
    for (int i = 0; i < count; ++i) expected[4 * i + 1] = 0;
    for (int i = 0; i < count * axes; ++i)
      expected[i / axes * 4 + 1] += (i / axes >> i % axes) % 2 << (axes - 1 - i % axes);
    CHECK(rounded() == expected);

    matrix_exp(device, {in.data() + 12, float32, {2, 1, 2, 2}, {0, 5, 2, 1}}, {out.data(), float32, {2, 1, 2, 2}});
    matrix_exp(device, {in.data() + 28, float32, {2, 2}}, {out.data() + 8, float32, {2, 2}});
    matrix_exp(device, {nullptr, float32, {0, 2, 2}}, {nullptr, float32, {0, 2, 2}});
    matrix_exp(device, {nullptr, complex64, {3, 0, 0}}, {nullptr, complex64, {3, 0, 0}});
    std::ranges::copy(std::array{1, 3, 0, 1, 1, 3, 0, 1, 1, 7, 0, 1}, expected.begin());
    CHECK(rounded() == expected);
  }
}

TEST_CASE("the two planes may take turns in one array, in place") {
  for (const Device device : devices()) {
    for (const std::int64_t apart : {1, 16}) {  // entry by entry, and matrix by matrix
      const std::int64_t step = apart == 1 ? 2 : 1;
      std::vector<float> values(64);
      for (const int i : {0, 5, 10, 15}) values[32 + apart + i * step] = 0.5F;
      const DeviceArray both(device, values);
      const TensorView real(both.data(), float32, {2, 4, 4}, {32, 4 * step, step});
      const TensorView imag(both.data() + apart, float32, {2, 4, 4}, {32, 4 * step, step});
      matrix_exp(device, real, imag, real, imag);
      values = both.read();
      CHECK(values[15 * step] == 1);
      CHECK(values[32 + 15 * step] == doctest::Approx(std::cos(0.5)));
      CHECK(values[32 + apart + 15 * step] == doctest::Approx(std::sin(0.5)));
    }
  }
}

TEST_CASE("matrix_exp names a bad argument, what came and what fits") {
  const Device cpu = Device::open("cpu");
  std::vector<float> memory(256);
  const auto view = [&](int offset, std::initializer_list<std::int64_t> shape = {2, 3, 3}, DType dtype = float32) {
    return TensorView(memory.data() + offset, dtype, shape);
  };
  const auto error = [&](const auto&... views) { return error_of([&] { matrix_exp(cpu, views...); }); };
  const TensorView a = view(0);
  CHECK(error(view(0, {2, 3}), view(64, {2, 3})) == "a has shape [2, 3]; it must be square matrices, [..., n, n]");
  CHECK(error(view(0, {4}), view(64, {4})) == Holds{"a has shape [4]; it must be square"});
  CHECK(error(view(0, {0, 2}), view(64, {0, 2})) == Holds{"a has shape [0, 2]"});
  CHECK(error(view(0, {1 << 21, 1 << 21}), a) == "a has matrices of order 2097152; the most is 1048576");
  CHECK(error(view(0, {3, 3}, int32), a) == Holds{"a is int32; it must be one of float32, float16"});
  CHECK(error(a, view(64, {3, 3})) == "out has shape [3, 3]; it must be [2, 3, 3]");
  CHECK(error(a, view(64, {2, 3, 3}, float64)) == "out is float64; it must be float32");
  CHECK(error(a, view(9)) == Holds{"out lies within the memory that a spans"});
  CHECK(error(a, TensorView(a.data, float32, {2, 3, 3}, {9, 1, 3})) == Holds{"must be apart, or the same view"});
  CHECK(error(a, view(32), view(64), view(64)) == Holds{"out_imag lies within the memory that out spans"});
  CHECK(error(a, view(32), view(64), view(33)) == Holds{"out_imag lies within the memory that imag spans"});
  CHECK(error(a, view(32, {1, 3, 3}), view(64), view(96)) == Holds{"imag has shape [1, 3, 3]"});
  CHECK(error(view(0, {3, 3}, complex64), a, a, a) == Holds{"a, which has an imag, is complex64"});
  CHECK(error(a, a, MatrixExpOptions{.compute = float16}) ==
        "compute is float16; for float32 it must be float32 or float64");
  const TensorView wide = view(0, {3, 3}, float64);
  CHECK_THROWS_AS(matrix_exp(cpu, wide, wide, {.compute = float32}), TypeError);
}

TEST_CASE("plans fit each GPU, share variants among large orders, and take no more scratch for a larger batch") {
  for (const char* name : {"sm_75", "sm_80", "sm_86", "sm_90", "sm_120"}) {
    const Target target = Target::named(name);
    std::set<std::string> large;
    for (int order = 1; order <= 1100; ++order) {
      for (const expm::Problem& problem : problems_of(order)) {
        const expm::CudaPlan plan = expm::plan_cuda(problem, 100'000, target, {132});
        const expm::CudaPlan lone = expm::plan_cuda(problem, 1, target, {5});
        REQUIRE(plan.launch.shared_bytes <= max_shared_bytes(target));
        REQUIRE(plan.launch.variant == lone.launch.variant);
        REQUIRE(plan.benches * plan.bench_bytes <= (256 << 20) + lone.bench_bytes);
        if (order > 32 && problem.stored == float32 && problem.parts() == 1)
          large.insert(plan.launch.variant.describe());
      }
    }
    CHECK(large.size() <= 11);
  }
}

TEST_CASE("the orders of the other tests take every kernel") {
  const auto kernel = [](int order, int type, const char* name) {
    const Target target = Target::named(name);
    const expm::Problem problem = problems_of(order)[type];
    return (target.is_cuda() ? expm::plan_cuda(problem, 1, target, {}).launch.variant
                             : expm::plan_host(problem, 1, target, {}).variant)
        .describe();
  };
  CHECK(kernel(2, 0, "sm_90") == Holds{"matrix_exp_threads"});
  CHECK(kernel(9, 0, "sm_90") == Holds{"order=9 down"});
  CHECK(kernel(37, 1, "sm_90") == Holds{"order=0 down"});
  CHECK(kernel(97, 0, "sm_90") == Holds{"matrix_exp_tiles"});
  CHECK(kernel(9, 0, "x86-64-v4") == Holds{"matrix_exp_lanes"});
  CHECK(kernel(20, 0, "x86-64-v4") == Holds{"order=20 vectors"});
  CHECK(kernel(37, 0, "x86-64-v4") == Holds{"order=0 vectors"});
  CHECK(expm::plan_host(problems_of(128)[0], 1, Target::named("x86-64-v4"), {3}).shares);
}

TEST_CASE("a manifest names the variants of matrix_exp") {
  const auto variants = [](const std::string& keys) {
    std::vector<std::string> described;
    for (const Variant& variant :
         manifest_variants("[[operation]]\nname = 'matrix_exp'\n" + keys, Target::named("sm_90"))) {
      described.push_back(variant.describe());
    }
    return described;
  };
  CHECK(variants("shape = [7, 4, 4]\ndtype = 'bfloat16'\nimag = true") ==
        std::vector<std::string>{
            "matrix_exp_threads dtype=bfloat16 layout=planar compute=float32 order=4 --target sm_90"});
  CHECK(variants("shape = [4, 4]").size() == expm::accepted_types.size());
  CHECK(variants("shape = [[256, 256], [9, 512, 512], [0, 0]]\ndtype = 'f32'\ncompute = ['f32', 'f64']").size() == 2);
  CHECK(error_of([&] { variants("shape = [4, 5]"); }) == Holds{"it must be square"});
}

TEST_CASE("each kernel of matrix_exp compiles for real GPUs with no spill or warning") {
  struct Choice {
    const char* target;
    int order;
    int type;
  };
  for (const auto& [name, order, type] : {Choice{"sm_90", 4, 2},
                                          {"sm_90", 16, 0},
                                          {"sm_90", 144, 3},
                                          {"sm_80", 16, 1},
                                          {"sm_75", 200, 0},
                                          {"sm_120", 1, 2}}) {
    const Variant variant = expm::plan_cuda(problems_of(order)[type], 1, Target::named(name), {}).launch.variant;
    INFO(variant.describe());
    const Binary binary = obtain_binary(variant);
    CHECK(binary.warnings == "");
    CHECK(binary.spill_bytes == 0);
  }
}

TEST_CASE("matrix_exp replays in a graph") {
  for (const Device device : real_gpus()) {
    for (const std::int64_t n : {2, 20, 100}) {
      std::vector<float> values(3 * n * n);
      const DeviceArray in(device, values);
      const DeviceArray out(device, values);
      const auto call = [&](Stream stream) {
        matrix_exp(device, {in.data(), float32, {3, n, n}}, {out.data(), float32, {3, n, n}}, {.stream = stream});
      };
      call({});
      values.back() = 9;
      device.upload(in.data(), std::as_bytes(std::span(values)));
      static_cast<void>(device.time(call));
      CHECK(out.read().back() == doctest::Approx(std::exp(9.0)));
    }
  }
}

TEST_SUITE_END();
TEST_SUITE_BEGIN("host compiler");

TEST_CASE("matrix_exp compiles for ARM") {
  const Target target = Target::named("armv8.2-a");
  for (const int order : {3, 40}) {
    CHECK(obtain_binary(expm::plan_host(problems_of(order)[2], 1, target, {}).variant).warnings == "");
  }
}

TEST_CASE("the C API takes the exponential of one plane or two") {
  std::array<std::int64_t, 2> shape{4, 4};
  std::array<std::array<float, 16>, 2> planes{{{0, 3}, {0, 0, 5}}};
  const auto tensor = [&](int plane, int rank) {
    return rudajit_tensor{planes[plane].data(), {RUDAJIT_CPU, 0}, rank, {RUDAJIT_FLOAT, 32, 1},
                          shape.data(),         nullptr,          0};
  };
  const rudajit_tensor real = tensor(0, 2);
  const rudajit_tensor imag = tensor(1, 2);
  rudajit_matrix_exp_options options{.imag = &imag, .out_imag = &imag, .compute = "float32", .stream = nullptr};
  REQUIRE(rudajit_matrix_exp(nullptr, &real, &real, &options) == RUDAJIT_OK);
  CHECK(planes[0] == std::array<float, 16>{1, 3, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1});
  CHECK(planes[1] == std::array<float, 16>{0, 0, 5});

  shape = {2, 2};
  planes[1] = {0, 0, 5};
  REQUIRE(rudajit_matrix_exp(nullptr, &imag, &real, nullptr) == RUDAJIT_OK);
  CHECK(std::vector(planes[0].begin(), planes[0].begin() + 4) == std::vector<float>{1, 0, 5, 1});

  options.out_imag = nullptr;
  CHECK(rudajit_matrix_exp(nullptr, &real, &real, &options) == RUDAJIT_ARGUMENT_ERROR);
  CHECK(std::string(rudajit_last_error()) == Holds{"out_imag"});
  options = {.imag = nullptr, .out_imag = nullptr, .compute = "int8", .stream = nullptr};
  CHECK(rudajit_matrix_exp(nullptr, &real, &real, &options) == RUDAJIT_TYPE_ERROR);
}

TEST_SUITE_END();

}  // namespace
}  // namespace rudajit::test
