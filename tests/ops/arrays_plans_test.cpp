// The plans of flip, scan and run-length encoding, and the look-back that their CUDA kernels share.
#include <doctest/doctest.h>

#include <bit>
#include <random>

#include "codegen/environment.hpp"
#include "rudajit/arrays.hpp"
#include "runtime/binaries.hpp"
#include "runtime/manifest/manifest.hpp"
#include "runtime/ops/arrays/run_length.hpp"
#include "runtime/ops/arrays/scan_plans.hpp"
#include "support/devices.hpp"
#include "support/kernels.hpp"
#include "support/system.hpp"

namespace rudajit::test {
namespace {

constexpr std::string_view usual_calls = R"(
[[operation]]
name = "flip"
shape = [1080, 1921, 3]
axes = [1]
dtype = "uint8"
[[operation]]
name = "scan"
shape = [1000000]
dtype = "float16"
exclusive = false
[[operation]]
name = "run_length_encode"
shape = [1000000]
dtype = "uint8"
nontrivial = true
)";

constexpr std::string_view other_calls = R"toml(
[[operation]]
name = "flip"
shape = [[64, 1024, 4], [3000000000, 5]]
axes = [[1], [0]]
dtype = ["uint8", "float16", "float32"]
[[operation]]
name = "scan"
shape = [[1000, 1000]]
axis = [0, 1]
exclusive = true
[[operation]]
name = "scan"
shape = [1000000]
dtype = ["float32", "float64"]
op = ["min", "product", "max(a, b) + log1p(exp(-abs(a - b)))"]
exclusive = false
[[operation]]
name = "run_length_encode"
shape = [[3000000000], [1000, 3], [1000, 100]]
dtype = ["bool", "bfloat16", "float32", "complex128"]
nontrivial = false
)toml";

void check_compiles(const char* target, bool thorough) {
  const std::string manifest = std::string(usual_calls).append(thorough ? other_calls : "");
  for (const Variant& variant : manifest_variants(manifest, Target::named(target))) {
    CAPTURE(variant.describe());
    const Binary binary = obtain_binary(variant);
    CHECK(binary.warnings == "");
    CHECK(binary.spill_bytes == 0);
  }
}

bool is_full() { return !environment("RUDAJIT_TEST_FULL").empty(); }

/// One warp looks back from tile 200, and leaves the sums of both kinds of look-back.
constexpr std::string_view look_back_kernel = R"(#include "cuda/arrays/look_back.cuh"
using namespace rudajit;
struct Test {
  struct Arguments { u64* floats; u64* words; u32* sums; };
  static constexpr int threads = 32, blocks_per_sm = 1;
  static void run(const Arguments& a) {
    const auto add = [](float x, float y) { return x + y; };
    // Composes two maps x -> high * x + low of 16 bits, which is associative and not commutative.
    const auto compose = [](u32 f, u32 g) { return (f >> 16) * (g >> 16) << 16 | ((g >> 16) * f + g) % 65536; };
    const float sum = cuda::LookBack<float, false>(a.floats, 200).exchange(1, true, add);
    const u32 map = cuda::LookBack<u32, true>(a.words, 200).exchange(1, true, compose);
    if (threadIdx.x == 0) a.sums[0] = __float_as_uint(sum), a.sums[1] = map;
  }
};)";

}  // namespace

TEST_CASE("dividing by multiplying gives the quotient") {
  std::mt19937_64 random(1);
  for (int round = 0; round < 20'000; ++round) {
    const u64 value = std::max<u64>(1, random() >> (1 + random() % 63));
    const arrays::Divisor divisor = arrays::divisor(static_cast<i64>(value));
    for (const u64 limit : {u64{1} << 31, u64{1} << 63}) {
      const u64 multiple = random() % limit / value * value;
      for (const u64 dividend : {multiple, (multiple - 1) % limit, limit - 1}) {
        REQUIRE(divisor.quotient(dividend) == dividend / value);
        if (std::max(dividend, value) < u64{1} << 31) REQUIRE(divisor.quotient(u32(dividend)) == dividend / value);
      }
    }
  }
}

TEST_CASE("a look-back folds from the left, however far away the nearest prefix is") {
  constexpr int tile = 200;
  constexpr u64 total = u64{1} << 32;
  constexpr u64 prefix = u64{2} << 32;
  for (const Device& device : cuda_devices()) {
    for (const int distance : {1, 2, 31, 32, 33, 64, 97, 128}) {
      CAPTURE(distance);
      std::minstd_rand random(distance);
      std::vector<u64> floats(arrays::ticket_words + tile + 1);
      std::vector<u64> words = floats;
      float sum = 0;
      u32 high = 1;
      u32 low = 0;
      for (int i = tile - distance; i < tile; ++i) {
        const float term = static_cast<float>(random()) / 1e6F;
        const auto map = static_cast<u32>(random() | 1U << 16);
        sum += term;
        high = high * (map >> 16) % 65536;
        low = (low * (map >> 16) + map) % 65536;
        const u64 kind = i == tile - distance ? prefix : total;
        floats[arrays::ticket_words + i] = kind | std::bit_cast<u32>(term);
        words[arrays::ticket_words + i] = kind | map;
      }
      const DeviceArray float_chain(device, floats);
      const DeviceArray word_chain(device, words);
      const DeviceArray<u32> sums(device, 2);
      const std::array<void*, 3> arguments{float_chain.data(), word_chain.data(), sums.data()};
      static const KernelTemplate& kernel = cuda_kernel(std::string(look_back_kernel));
      device.backend().launch({.variant = {kernel, device.backend().target(), {}}, .threads = 32}, &arguments, {});
      CHECK(sums.read() == std::vector{std::bit_cast<u32>(sum), high << 16 | low});
      CHECK(float_chain.read().back() == (prefix | std::bit_cast<u32>(sum + 1)));
    }
  }
}

TEST_CASE("a scan's scratch stays under a hundredth of its input and a megabyte") {
  std::mt19937_64 random(2);
  const auto size = [&](int most_bits) {
    return 1 + static_cast<std::int64_t>(random() >> (63 - random() % most_bits));
  };
  for (int round = 0; round < 20'000; ++round) {
    const DType dtype = arrays::all_dtypes()[random() % arrays::all_dtypes().size()];
    const i64 bytes = size_of(dtype) * i64{round % 3 == 0 ? 2 : 1};
    const std::array<i64, 3> shape{size(6), size(24), round % 4 < 2 ? 1 : size(12)};
    alignas(16) std::byte base{};
    arrays::ScanProblem problem{.dtype = dtype,
                                .op = arrays::sum_op,
                                .costly = round % 5 == 0,
                                .start = {},
                                .along = {shape[1], shape[2] * bytes, shape[2] * bytes},
                                .lines = {&base, &base}};
    problem.lines.add({shape[2], bytes, bytes});
    problem.lines.add({shape[0], shape[1] * shape[2] * bytes, shape[1] * shape[2] * bytes});
    std::vector<Variant> variants;
    arrays::Launcher launcher(Target::named(round % 2 == 0 ? "sm_90" : "x86-64-v4"), variants);
    launcher.processors = 132;
    (launcher.target.is_cuda() ? arrays::scan_on_gpu : arrays::scan_on_host)(launcher, problem);
    REQUIRE_MESSAGE(launcher.scratch_bytes < shape[0] * shape[1] * shape[2] * size_of(dtype) / 100 + 1'000'000,
                    variants.back().describe(), " on ", shape[0], " x ", shape[1], " x ", shape[2]);
  }
}

TEST_CASE("a run-length encoding's scratch stays under a hundredth of its input and a megabyte") {
  std::mt19937_64 random(3);
  for (int round = 0; round < 20'000; ++round) {
    const DType dtype = arrays::all_dtypes()[random() % arrays::all_dtypes().size()];
    const auto records = 1 + static_cast<std::int64_t>(random() >> (63 - random() % 36));
    const auto fields = round % 3 == 0 ? 1 : 1 + static_cast<std::int64_t>(random() >> (63 - random() % 10));
    alignas(16) std::array<std::byte, 2> memory{};
    const TensorView x(memory.data(), dtype, {records, fields}, {fields * (round % 5 == 0 ? 2 : 1), 1});
    const TensorView numbers(&memory[1], DType::uint64, {records});
    std::vector<Variant> variants;
    arrays::Launcher launcher(Target::named(round % 2 == 0 ? "sm_90" : "x86-64-v4"), variants);
    launcher.processors = 132;
    arrays::encode(launcher, x, {x, numbers, numbers, numbers}, {.equal = round % 7 == 0 ? "a[0] == b[0]" : ""});
    REQUIRE(launcher.scratch_bytes > 0);
    REQUIRE_MESSAGE(launcher.scratch_bytes < records * fields * size_of(dtype) / 100 + 1'000'000,
                    variants.back().describe(), " on ", records, " x ", fields);
  }
}

TEST_CASE("a manifest's variants serve flips, scans and runs with no compile") {
  const std::string manifest = R"(
[[operation]]
name = "flip"
shape = [6, 4]
axes = [-1]
dtype = "int32"
[[operation]]
name = "scan"
shape = [6, 4]
dtype = "int32"
exclusive = false
[[operation]]
name = "run_length_encode"
shape = [6, 4]
dtype = "int32"
equal = "a[0] == b[0]"
nontrivial = false
)";
  for (const Device& device : devices()) {
    for (const Variant& variant : manifest_variants(manifest, device.backend().target())) obtain_binary(variant);
    const ScopedVariable never("RUDAJIT_COMPILE", "never");
    const DeviceArray<std::int32_t> values(device, std::vector<std::int32_t>(24, 1));
    const DeviceArray<std::int64_t> numbers(device, 13);
    const TensorView x(values.data(), DType::int32, {6, 4});
    scan(device, x, x);
    flip(device, x, std::array{1}, x);
    run_length_encode(device, x,
                      {x,
                       {numbers.data(), DType::int64, {6}},
                       {numbers.data() + 6, DType::int64, {6}},
                       {numbers.data() + 12, DType::int64, {1}}},
                      {.equal = "a[0] == b[0]"});
    CHECK(values.read()[0] == 4);
    CHECK(numbers.read()[6] == 6);
  }
}

TEST_CASE("the CUDA kernels of flip, scan and runs compile with no spill") {
  check_compiles("sm_90", is_full());
  if (!is_full()) return;
  check_compiles("sm_75", false);
  check_compiles("sm_120", false);
}

TEST_CASE("flip, scan and runs compile for other CPUs" * doctest::test_suite("host compiler")) {
  check_compiles("armv8.2-a", is_full());
  check_compiles("x86-64-v3", is_full());
  if (is_full()) check_compiles("x86-64", true);
}

}  // namespace rudajit::test
