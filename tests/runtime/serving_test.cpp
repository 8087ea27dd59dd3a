// Serving from a cache that was warmed elsewhere, and for other targets than this machine's own.
#include <doctest/doctest.h>

#include <algorithm>
#include <filesystem>

#include "codegen/environment.hpp"
#include "rudajit/arrays.hpp"
#include "rudajit/delta_rule.hpp"
#include "rudajit/matrix_exp.hpp"
#include "runtime/best_target.hpp"
#include "runtime/binaries.hpp"
#include "runtime/ops/catalog.hpp"
#include "support/cli.hpp"
#include "support/devices.hpp"
#include "support/kernels.hpp"
#include "support/matmul_case.hpp"
#include "support/models.hpp"
#include "support/programs.hpp"

namespace rudajit::test {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t most_rows = 4096;
constexpr Target v1{.cpu = CpuLevel::x86_64};
constexpr Target v3{.cpu = CpuLevel::x86_64_v3};

bool in_full() { return !environment("RUDAJIT_TEST_FULL").empty(); }
std::vector<DType> served_dtypes() {
  return in_full() ? std::vector(all_dtypes.begin(), all_dtypes.end()) : std::vector{DType::bfloat16};
}
std::vector<Precision> served_precisions() {
  return in_full() ? std::vector{Precision::exact, Precision::fast} : std::vector{Precision::fast};
}

bool has_two_lower_levels() {
  const bool has = cpu_runs(CpuLevel::x86_64_v4);
  if (!has) report_skipped("choosing among lower levels needs a CPU with AVX-512");
  return has;
}

/// Other tests check the values. This one needs only that each call finds its kernels.
void call_everything(const GgufModel& model, Device device, DType dtype) {
  const Weight matrix = model.weight("matrix");
  const Weight experts = model.weight("experts");
  const Weight norm = model.weight("norm");
  const std::int64_t n = matrix.shape()[0];
  const std::int64_t k = matrix.shape()[1];
  const DeviceArray<float> x(device, most_rows * k);
  const DeviceArray<float> out(device, 2 * most_rows * k);
  const DeviceArray<std::int64_t> zeros(device, 2 * most_rows);
  for (const Weight& weight : {matrix, experts, norm, matrix.slice(3, 20), experts[1]}) {
    dequantize(weight, TensorView(out.data(), dtype, weight.shape()));
    CHECK(weight.blocks().size() == weight.file_bytes());
  }
  for (std::int64_t rows = 1; rows <= most_rows; ++rows) {
    const TensorView in(x.data(), dtype, {rows, k});
    const TensorView same(out.data(), dtype, {rows, k});
    const DType index = rows % 2 == 0 ? DType::int32 : DType::int64;
    gather(matrix, TensorView(zeros.data(), index, {rows}), same);
    add(in, norm, same);
    multiply(in, norm, same);
    for (const Precision precision : served_precisions()) {
      matmul(in, matrix, TensorView(out.data(), dtype, {rows, n}), {.precision = precision, .bias = norm});
      matmul_selected(TensorView(x.data(), dtype, {rows, 1, k}), experts, TensorView(zeros.data(), index, {rows, 2}),
                      TensorView(out.data(), dtype, {rows, 2, experts.shape()[1]}), {.precision = precision});
    }
  }
}

}  // namespace

TEST_CASE("a GPU and its older kin have the same plans") {
  for (const int sm : {89, 103, 121}) {
    const Target newer{.sm = sm};
    const Target older = older_kin(newer).value_or(Target{});
    REQUIRE(max_shared_bytes(older) == max_shared_bytes(newer));
    for (const Format format : Format::all()) {
      std::vector<Variant> variants = variants_for({format, {4096, 4096}}, newer, all_dtypes, all_precisions);
      for (Variant& variant : variants) variant.target.sm = older.sm;
      CHECK(variants == variants_for({format, {4096, 4096}}, older, all_dtypes, all_precisions));
    }
  }
}

TEST_SUITE("host compiler") {
  TEST_CASE("alone: serve a model" * doctest::skip()) {
    REQUIRE(error_of([] { compiler_for(v1); }) != "no error");
    REQUIRE(error_of([] { compiler_for({.sm = 90}); }) != "no error");
    for (const char* name : {"cpu", "cuda"}) {
      const Device device = Device::open(name);
      const GgufModel model = open_gguf(environment("RUDAJIT_TEST_SERVED"), device);
      for (const DType dtype : served_dtypes()) call_everything(model, device, dtype);
    }
    CHECK(stats().compiled == 0);
  }

  // The GPU is the stand-in driver's: it loads each cubin, and runs none.
  TEST_CASE("a warmed model, moved and read-only, serves every operation at every row count with no compiler") {
    const FreshCache cache;
    const ModelFolder folder;
    support::GgufWriter writer;
    add_random_tensor(writer, "matrix", "q4_0", {32, 32});
    add_random_tensor(writer, "experts", "q8_0", {4, 16, 32});
    add_random_tensor(writer, "norm", "f32", {32});
    const std::string model = folder.save(writer);
    WarmOptions options;
    options.targets = {cpu_runs(v3.cpu) ? v3.name() : "native", "sm_90"};
    options.dtypes = served_dtypes();
    options.precisions = served_precisions();
    warm({.models = {open_gguf(model)}}, options);

    const MovedProgram moved;
    const std::string shipped = moved.path() + "/cache";
    fs::rename(cache.folder.path(), shipped);
    fs::rename(model, moved.path() + "/moved.gguf");
    fs::copy(build_folder() + "/lib/librudajit-stand-in-cuda.so", moved.path() + "/lib/libcuda.so.1");
    const ScopedVariable served("RUDAJIT_TEST_SERVED", moved.path() + "/moved.gguf");
    const ScopedVariable path("RUDAJIT_CACHE_PATH", shipped);
    REQUIRE(succeeds("chmod -R a-w " + shipped));
    CHECK(passes_alone(moved.program(), "alone: serve a model",
                       "RUDAJIT_NVRTC=/nowhere LD_LIBRARY_PATH=" + moved.path() + "/lib"));
    CHECK_FALSE(fs::exists(cache.folder.path()));
    fs::permissions(shipped, fs::perms::owner_all);
  }

  TEST_CASE("a call takes the best level that is cached, unless it can compile and that was not shipped") {
    if (!has_two_lower_levels()) return;
    const FreshCache cache;
    const Target own = Target::native_cpu();
    // The choice is made once for each variant, so each question has a slope of its own.
    int slope = 500;
    const auto chosen = [&](const Target& device, const std::vector<Target>& cached, const char* variable,
                            const std::string& value) {
      ++slope;
      for (const Target& target : cached) obtain_binary(ramp_variant(target, slope));
      const ScopedVariable setting(variable, value);
      const auto plan = [&](const Target& target) { return ramp_launch(target, slope, 1); };
      return best_plan(device, plan, &Launch::variant).variant.target.name();
    };
    CHECK(chosen(own, {v1, v3}, "RUDAJIT_COMPILE", "never") == v3.name());
    CHECK(chosen(own, {v3, own}, "RUDAJIT_COMPILE", "never") == own.name());
    CHECK(chosen(own, {Target::named("armv8-a")}, "RUDAJIT_COMPILE", "never") == own.name());
    CHECK(chosen(own, {v1}, "RUDAJIT_COMPILE", "") == own.name());
    CHECK(chosen(own, {v1}, "RUDAJIT_CACHE_PATH", cache.folder.path()) == v1.name());
    CHECK(chosen(v3, {v1}, "RUDAJIT_COMPILE", "never") == v3.name());
  }

  TEST_CASE("the operations of a manifest that was warmed for a lower level run with no compile") {
    if (!has_two_lower_levels()) return;
    const FreshCache cache;
    const TemporaryFolder folder;
    write_text(folder.path() + "/m.toml", R"(operation = [
      { name = "scan", shape = [4], dtype = "f32", op = "a + b + 10" },
      { name = "flip", shape = [4], dtype = "f32", axes = [0] },
      { name = "run_length_encode", shape = [4], dtype = "f32", nontrivial = false },
      { name = "matrix_exp", shape = [2, 2], dtype = "f32" },
      { name = "gated_delta_rule", key_size = 4, value_size = 4, dtype = "f32" },
    ])");
    REQUIRE(rudajit_cli({"warm", "--manifest", folder.path() + "/m.toml", "--target", "x86-64-v3"}).status == 0);
    const ScopedVariable never("RUDAJIT_COMPILE", "never");
    const Device cpu = Device::open("cpu");
    const std::vector<float> x{0, 1, 0, 0};
    std::vector<float> y(4);
    const auto view = [](const std::vector<float>& values, std::initializer_list<std::int64_t> shape) {
      return TensorView(values.data(), DType::float32, shape);
    };

    scan(cpu, view(x, {4}), view(y, {4}), {.op = "a + b + 10"});
    CHECK(y == std::vector<float>{0, 11, 21, 31});
    flip(cpu, view(x, {4}), std::array{0}, view(y, {4}));
    CHECK(y == std::vector<float>{0, 0, 1, 0});
    std::array<std::int64_t, 9> numbers{};
    const auto integers = [&](int first, std::int64_t size) {
      return TensorView(&numbers[first], DType::int64, {size});
    };
    run_length_encode(cpu, view(x, {4}), {view(y, {4}), integers(0, 4), integers(4, 4), integers(8, 1)});
    CHECK(numbers[8] == 3);
    matrix_exp(cpu, view(x, {2, 2}), view(y, {2, 2}));
    for (int i = 0; i < 4; ++i) CHECK(y[i] == doctest::Approx(i == 2 ? 0 : 1));
    // With a unit vector as q and k, no decay and a beta of 1, the output is v.
    const TensorView unit = view(x, {1, 1, 1, 4});
    gated_delta_rule(cpu, unit, unit, unit, view({0}, {1, 1, 1}), view({1}, {1, 1, 1}), view(y, {1, 1, 1, 4}), nullptr,
                     {.scale = 1});
    CHECK(y == x);
  }

  TEST_CASE("a model runs at the best level for which the cache has all of its kernels") {
    if (!has_two_lower_levels()) return;
    const FreshCache cache;
    const ModelFolder folder;
    support::GgufWriter writer;
    add_random_tensor(writer, "matrix", "f16", {32, 64});
    const std::string model = folder.save(writer);
    const auto with = [&](std::vector<std::string> arguments) {
      arguments.insert(arguments.end(), {model, "--dtype", "f32", "--precision", "exact", "--json"});
      const CliResult result = rudajit_cli(arguments);
      INFO(result.err);
      REQUIRE(result.status == 0);
      return result.json();
    };
    with({"warm", "--target", "x86-64", "--target", "x86-64-v3"});
    // A part of a higher level's, as an interrupted warm leaves it.
    rudajit_cli({"warm", "--kernel", "pack", "--set", "format=f16", "--target", "x86-64-v4"});
    const ScopedVariable never("RUDAJIT_COMPILE", "never");
    CHECK(with({"run", "--device", "cpu"})["target"] == "x86-64-v3");
  }
}

}  // namespace rudajit::test
