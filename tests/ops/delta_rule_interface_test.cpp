// The gated delta rule's errors, plans, warming and C API.
#include <doctest/doctest.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "rudajit/c/delta_rule.h"
#include "rudajit/kernels.hpp"
#include "runtime/binaries.hpp"
#include "runtime/device/cuda/context.hpp"
#include "runtime/device/cuda/graph.hpp"
#include "runtime/manifest/manifest.hpp"
#include "runtime/ops/delta_rule/plan.hpp"
#include "support/delta_rule_case.hpp"
#include "support/devices.hpp"
#include "support/matmul_case.hpp"
#include "support/system.hpp"
#include "tools/support/gguf_writer.hpp"
#include "tools/support/host_values.hpp"

namespace rudajit::test {
namespace {

std::string entry_for(int key_size, int value_size, std::string_view more = "") {
  return fmt::format("[[operation]]\nname = 'gated_delta_rule'\nkey_size = {}\nvalue_size = {}\n{}", key_size,
                     value_size, more);
}

/// A right call, which each check spoils in one way.
struct Arguments {
  TensorView at(int place, std::initializer_list<std::int64_t> shape, DType dtype = DType::float32) {
    return {&memory.at(place * std::size_t{4096}), dtype, shape};
  }

  std::vector<float> memory = std::vector<float>(std::size_t{10} * 4096);
  TensorView q = at(0, {1, 5, 2, 8});
  TensorView k = at(1, {1, 5, 2, 8});
  TensorView v = at(2, {1, 5, 4, 6});
  TensorView g = at(3, {1, 5, 4});
  TensorView beta = at(4, {1, 5, 4});
  TensorView out = at(5, {1, 5, 4, 6});
  TensorView state = at(6, {1, 4, 8, 6});
  TensorView initial = at(7, {1, 4, 8, 6});
  TensorView integers = at(8, {1}, DType::int32);
  std::vector<std::int64_t> lengths{1, 2};
  DeltaRuleOptions options{.initial_state = &initial};
};

std::string error_with(const std::function<void(Arguments&)>& spoil) {
  Arguments a;
  spoil(a);
  return error_of(
      [&] { gated_delta_rule(Device::open("cpu"), a.q, a.k, a.v, a.g, a.beta, a.out, &a.state, a.options); });
}

TEST_CASE("delta rule: wrong arguments are named") {
  CHECK(error_with([](Arguments& a) { a.q = a.at(0, {5, 2, 8}); }) ==
        Holds{"q has shape [5, 2, 8]; it must be [B, T, Hk, K]"});
  CHECK(error_with([](Arguments& a) { a.q.shape[3] = 257; }) == Holds{"K from 1 to 256"});
  CHECK(error_with([](Arguments& a) { a.q.dtype = DType::float64; }) == Holds{"q is float64"});
  CHECK(error_with([](Arguments& a) { a.k.shape[1] = 4; }) == "k has shape [1, 4, 2, 8]; it must be [1, 5, 2, 8]");
  CHECK(error_with([](Arguments& a) { a.v.dtype = DType::float16; }) == "v is float16; it must be float32");
  CHECK(error_with([](Arguments& a) { a.v.shape[2] = 3; }) == Holds{"Hv a multiple of q's 2 heads"});
  CHECK(error_with([](Arguments& a) { a.g.shape[2] = 2; }) == "g has shape [1, 5, 2]; it must be [1, 5, 4]");
  CHECK(error_with([](Arguments& a) { a.beta.dtype = DType::int32; }) == Holds{"beta is int32"});
  CHECK(error_with([](Arguments& a) { a.out.shape[3] = 2; }) == Holds{"out has shape [1, 5, 4, 2]"});
  CHECK(error_with([](Arguments& a) { a.out.data = a.k.data; }) == Holds{"out lies within the memory that k spans"});
  CHECK(error_with([](Arguments& a) { a.initial.dtype = DType::bfloat16; }) == Holds{"initial_state is bfloat16"});
  CHECK(error_with([](Arguments& a) { a.initial = a.at(7, {1, 4, 6, 8}); }) == Holds{"it must be [1, 4, 8, 6]"});
  CHECK(error_with([](Arguments& a) { a.state.data = &a.memory[(7 * 4096) + 1]; }) ==
        Holds{"state lies within the memory that initial_state spans"});
  CHECK(error_with([](Arguments& a) { a.options.chunk = 0; }) == "chunk is 0; it must be from 1 to 128");
  CHECK(error_with([](Arguments& a) { a.options.chunk = 129; }) == Holds{"chunk is 129"});
  CHECK(error_with([](Arguments& a) { a.options.states_after = a.lengths; }) == Holds{"it must be [1, 2, 4, 8, 6]"});
  CHECK(error_with([](Arguments& a) { a.options.states_after = a.lengths = {-1}; }) == Holds{"states_after holds -1"});
  CHECK(error_with([](Arguments& a) { a.options.cu_seqlens = &a.g; }) == Holds{"cu_seqlens is float32"});
  CHECK(error_with([](Arguments& a) { a.options.state_indices = &a.integers; }) == Holds{"state is not initial_state"});
  CHECK(error_with([](Arguments& a) { a.options = {.state_indices = &a.integers}; }) ==
        Holds{"needs an initial_state"});
  CHECK(error_with([](Arguments& a) {
          a.options.cu_seqlens = &a.integers;
          for (TensorView* view : {&a.q, &a.k, &a.v, &a.g, &a.beta, &a.out}) view->shape[0] = 2;
        }) == Holds{"[1, T, Hk, K] where cu_seqlens"});
  CHECK(error_of([] { head_map_named("mixed"); }) == Holds{"grouped or tiled"});
}

TEST_CASE("delta rule: a manifest's entry covers every call, and every plan fits its GPU") {
  for (const char* name : {"x86-64", "x86-64-v4", "armv8.2-a", "sm_75", "sm_80", "sm_86", "sm_90", "sm_120"}) {
    const Target target = Target::named(name);
    for (const int size : {48, 128, 256}) {
      const std::vector<Variant> warmed = manifest_variants(entry_for(size, 128, "chunk = [0, 100]"), target);
      CHECK(warmed.size() <= 25);
      for (int i = 0; i < 3 * 2 * 5 * 3 * 4; ++i) {
        const delta_rule::Plan plan = delta_rule::plan({.dtype = static_cast<DType>(i % 3),
                                                        .key_size = size,
                                                        .value_size = 128,
                                                        .chunk = i / 3 % 2 * 100,
                                                        .sequences = std::array{1, 5, 4000}[i / 30 % 3],
                                                        .tokens = std::array{0, 1, 9, 70, 40000}[i / 6 % 5],
                                                        .value_heads = 32,
                                                        .packed = i / 90 % 2 == 1,
                                                        .pooled = i / 180 == 1},
                                                       target);
        for (const std::optional<Variant>& variant : {plan.steps, plan.solve, plan.chunks}) {
          if (variant) REQUIRE_MESSAGE(std::ranges::count(warmed, *variant) == 1, variant->describe());
        }
        if (plan.solve) REQUIRE(plan.stages >= 2);
      }
    }
  }
  CHECK(error_of([] { manifest_variants(entry_for(300, 128), {}); }) == Holds{"key_size"});
}

TEST_CASE("delta rule: warm takes the head sizes from a model's metadata") {
  const auto described = [](const std::string& architecture) {
    support::GgufWriter writer;
    writer.add_metadata("general.architecture", support::GgufType::string, architecture);
    writer.add_metadata(architecture + ".ssm.state_size", support::GgufType::u32, 96U);
    writer.add_metadata(architecture + ".ssm.time_step_rank", support::GgufType::u32, 6U);
    writer.add_metadata(architecture + ".ssm.inner_size", support::GgufType::u32, 6U * 192U);
    const FreshCache cache;
    const std::string path = cache.folder.path() + "/model.gguf";
    support::write_file(path, writer.bytes());
    WarmOptions options;
    options.targets = {"x86-64-v3", "sm_90"};
    options.dtypes = {DType::bfloat16};
    options.mode = WarmMode::check;
    std::vector<std::string> descriptions;
    for (const WarmedVariant& variant : warm(WarmInputs{.models = {open_gguf(path)}}, options).variants) {
      descriptions.push_back(variant.description);
    }
    std::ranges::sort(descriptions);
    return descriptions;
  };
  std::vector<std::string> expected;
  for (const char* target : {"x86-64-v3", "sm_90"}) {
    for (const Variant& variant : manifest_variants(entry_for(96, 192, "dtype = 'bf16'"), Target::named(target))) {
      expected.push_back(variant.describe());
    }
  }
  std::ranges::sort(expected);
  CHECK(expected.at(0) == Holds{"key_size=96 value_size=192"});
  for (const char* architecture : {"qwen3next", "qwen35", "qwen35moe"}) CHECK(described(architecture) == expected);
  CHECK(described("mamba2").empty());
}

TEST_CASE("delta rule: NVRTC compiles the kernels with no warning and no spill") {
  const bool full = std::ranges::all_of(devices(), covers_everything);
  for (const char* target : full ? std::vector{"sm_75", "sm_80", "sm_90", "sm_120"} : std::vector{"sm_90"}) {
    for (const int size : full ? std::vector{64, 128, 256} : std::vector{128}) {
      for (const Variant& variant : manifest_variants(entry_for(size, size, "dtype = 'bf16'"), Target::named(target))) {
        const Binary binary = obtain_binary(variant);
        CHECK_MESSAGE(binary.warnings == "", variant.describe());
        CHECK_MESSAGE(binary.spill_bytes == 0, variant.describe());
      }
    }
  }
}

TEST_CASE("delta rule: other CPU levels and older GPUs" * doctest::test_suite("host compiler")) {
  for (const std::string name : {"cpu:x86-64", "cpu:x86-64-v3", "cpu:armv8-a", "sim:sm_80", "sim:sm_75"}) {
    if (name.starts_with("cpu") && !cpu_runs(Target::named(name.substr(4)).cpu)) continue;
    CAPTURE(name);
    DeltaCase call({.tokens = 100, .value_heads = 2, .key_size = 72, .value_size = 44}, DType::float16, true);
    call.cu_seqlens = {0, 97, 100};
    call.states_after = {2, 70, 100};
    call.check(call.with_states().run(Device::open(name)));
  }
}

TEST_CASE("delta rule: the kernels compile for ARM" * doctest::test_suite("host compiler")) {
  for (const Variant& variant : manifest_variants(entry_for(72, 44, "dtype = 'f16'"), Target::named("armv8.2-a"))) {
    CHECK(obtain_binary(variant).warnings == "");
  }
}

TEST_CASE("delta rule: new states that outgrow the caches" * doctest::test_suite("host compiler")) {
  DeltaCase call({.batch = 7, .value_heads = 56, .key_size = 128, .value_size = 128}, DType::bfloat16, true);
  call.check(call.with_states().run(Device::open("cpu")));
}

TEST_CASE("delta rule: a head that begins during the one before it has the same bits" *
          doctest::test_suite("host compiler")) {
  for (const Storage storage : {Storage::dense, Storage::head_major}) {
    // Among steps there are an empty sequence, a skipped one, and one for chunks.
    DeltaCase call({.tokens = 26, .value_heads = 3, .key_size = 128, .value_size = 128}, DType::bfloat16, true);
    call.cu_seqlens = {0, 1, 4, 4, 5, 6, 24, 26};
    call.state_indices = {6, 5, 4, -1, 2, 1, 0};
    call.states_after = {1, 30};
    call.storage = storage;
    call.with_states();
    const auto run_on = [&](int threads, const std::string& device = "cpu") {
      const ScopedThreads scoped(threads);
      // So that the call is no repeat of the last, which would keep its states in the caches.
      static_cast<void>(DeltaCase({.key_size = 128, .value_size = 128}, DType::bfloat16).run(Device::open(device)));
      return call.run(Device::open(device));
    };
    const DeltaResults together = run_on(1);
    const DeltaResults apart = run_on(21);
    call.check(together);
    CHECK((together.out == apart.out && together.state == apart.state));
    for (const std::string name : {"x86-64", "x86-64-v3", "armv8-a"}) {
      if (covers_everything(Device::open("cpu")) && cpu_runs(Target::named(name).cpu))
        call.check(run_on(1, "cpu:" + name));
    }
  }
}

TEST_CASE("delta rule: the number of threads changes no bit" * doctest::test_suite("host compiler")) {
  DeltaCase call({.tokens = 53, .value_heads = 3, .key_size = 128, .value_size = 128}, DType::bfloat16, true);
  call.cu_seqlens = {0, 50, 53};
  call.with_states();
  const auto run_on = [&](int threads) {
    const ScopedThreads scoped(threads);
    return call.run(Device::open("cpu"));
  };
  const DeltaResults alone = run_on(1);
  call.check(alone);
  for (const int threads : {2, 3, 7, 16}) {
    const DeltaResults shared = run_on(threads);
    CHECK_MESSAGE((shared.out == alone.out && shared.state == alone.state), threads);
  }
}

TEST_CASE("delta rule: a graph updates the rows that state_indices holds at each replay") {
  for (const Device& device : real_gpus()) {
    for (const std::int64_t tokens : {1, 100}) {
      DeltaCase call({.tokens = tokens, .key_size = 32, .value_size = 32}, DType::bfloat16);
      const support::DeltaInputs& inputs = call.with_states(3).inputs;
      const auto of_tokens = [&](const std::vector<float>& values) {
        return StridedArray(device, inputs.dtype, {1, tokens, 1, 32}, values);
      };
      const std::array arrays{of_tokens(inputs.q), of_tokens(inputs.k), of_tokens(inputs.v), of_tokens(inputs.v)};
      const StridedArray g(device, inputs.dtype, {1, tokens, 1}, inputs.g);
      const StridedArray beta(device, inputs.dtype, {1, tokens, 1}, inputs.beta);
      const StridedArray pool(device, DType::float32, {3, 1, 32, 32}, call.initial_state);
      const DeviceArray<std::int32_t> index(device, std::vector{-1});
      const TensorView indices(index.data(), DType::int32, {1});
      const auto stream = device.create_stream();
      const auto step = [&] {
        gated_delta_rule(device, arrays[0].view, arrays[1].view, arrays[2].view, g.view, beta.view, arrays[3].view,
                         nullptr, {.initial_state = &pool.view, .state_indices = &indices, .stream = *stream});
      };
      step();
      const Graph graph(system_driver(), handle_of(*stream), step);
      for (const std::int32_t row : {2, 0}) {
        device.upload(index.data(), std::as_bytes(std::span(&row, 1)), *stream);
        graph.replay(handle_of(*stream));
        device.synchronize(*stream);
        call.state_indices = {row};
        call.check({.out = arrays[3].read(), .state = pool.read(), .initial_state = {}, .error = {}});
      }
    }
  }
}

TEST_CASE("delta rule: the C API, on arrays at odd addresses" * doctest::test_suite("host compiler")) {
  for (std::int64_t tokens : {3, 20}) {
    DeltaCase call({.tokens = tokens, .key_heads = 2, .value_heads = 4, .key_size = 32, .value_size = 32},
                   DType::float32, true);
    call.inputs.tiled = true;
    const float scale = 2;
    const std::vector<std::int64_t> lengths{2, 50};
    call.inputs.scale = scale;
    call.states_after = lengths;
    call.with_states();
    struct Array {
      Array(const std::vector<float>& values, std::vector<std::int64_t> sizes)
          : bytes(1 + (values.size() * sizeof(float))), shape(std::move(sizes)) {
        std::ranges::copy(std::as_bytes(std::span(values)), &bytes[1]);
        tensor = {.data = bytes.data(),
                  .device = {RUDAJIT_CPU, 0},
                  .ndim = static_cast<std::int32_t>(shape.size()),
                  .dtype = {RUDAJIT_FLOAT, 32, 1},
                  .shape = shape.data(),
                  .strides = nullptr,
                  .byte_offset = 1};
      }
      [[nodiscard]] std::vector<float> read() const {
        return support::to_floats(std::span(bytes).subspan(1), DType::float32);
      }
      std::vector<std::byte> bytes;
      std::vector<std::int64_t> shape;
      rudajit_tensor tensor{};
    };
    const Array q(call.inputs.q, {1, tokens, 2, 32});
    const Array k(call.inputs.k, {1, tokens, 2, 32});
    const Array v(call.inputs.v, {1, tokens, 4, 32});
    const Array g(call.inputs.g, {1, tokens, 4});
    const Array beta(call.inputs.beta, {1, tokens, 4});
    const Array initial(call.initial_state, {1, 4, 32, 32});
    const Array state(std::vector<float>(std::size_t{2} * 4 * 32 * 32), {1, 2, 4, 32, 32});
    rudajit_delta_rule_options options{};
    options.scale = &scale;
    options.initial_state = &initial.tensor;
    options.normalize_qk = 1;
    options.head_map = RUDAJIT_TILED;
    options.states_after = lengths.data();
    options.states_after_count = 2;
    const auto run = [&] {
      return rudajit_gated_delta_rule(nullptr, &q.tensor, &k.tensor, &v.tensor, &g.tensor, &beta.tensor, &v.tensor,
                                      &state.tensor, &options);
    };
    REQUIRE(run() == RUDAJIT_OK);
    call.check({.out = v.read(), .state = state.read(), .initial_state = initial.read(), .error = {}});
    options.head_map = 2;
    CHECK(run() != RUDAJIT_OK);
    CHECK(rudajit_last_error() == Holds{"head_map is 2"});
  }
}

}  // namespace
}  // namespace rudajit::test
