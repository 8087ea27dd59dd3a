// What only the CPU's matmul can get wrong: threads, and addresses.
#include <doctest/doctest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "codegen/environment.hpp"
#include "common/base.hpp"
#include "support/devices.hpp"
#include "support/matmul_case.hpp"
#include "tools/support/random_data.hpp"
#include "tools/support/reference.hpp"

namespace rudajit::test {
namespace {

const Format q5_0 = Format::named("q5_0");

/// Zeros that take no memory until they are written, and end where an unreadable page begins.
class FencedMemory {
 public:
  explicit FencedMemory(std::size_t bytes) : open_(round_up(bytes, getpagesize())), bytes_(bytes) {
    void* mapped = mmap(nullptr, open_ + 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    REQUIRE(mapped != MAP_FAILED);
    REQUIRE(mprotect(mapped, open_, PROT_READ | PROT_WRITE) == 0);
    first_ = static_cast<std::byte*>(mapped);
  }
  explicit FencedMemory(std::span<const std::byte> contents) : FencedMemory(contents.size()) {
    std::memcpy(bytes().data(), contents.data(), contents.size());
  }
  FencedMemory(const FencedMemory&) = delete;
  FencedMemory& operator=(const FencedMemory&) = delete;
  ~FencedMemory() { munmap(first_, open_ + 1); }

  [[nodiscard]] std::span<std::byte> bytes() const { return {first_ + open_ - bytes_, bytes_}; }
  [[nodiscard]] float* floats() const { return reinterpret_cast<float*>(bytes().data()); }

 private:
  std::size_t open_;
  std::size_t bytes_;
  std::byte* first_ = nullptr;
};

/// Of `rows` rows of results, `stride` apart.
double error_of_rows(const float* got, i64 stride, std::span<const float> x, const support::BlockMatrix& w) {
  const auto expected = support::reference_matmul(x, w, support::sample_indices(w.n, w.n, 0));
  support::RelativeError error;
  for (i64 i = 0; i < std::ssize(expected); ++i) error.add(got[i / w.n * stride + i % w.n], expected[i]);
  return error.value();
}

TEST_SUITE_BEGIN("host compiler");

TEST_CASE("a matmul on the CPU gives the same bits whatever the number of threads") {
  const Device cpu = Device::open("cpu");
  for (const Precision precision : all_precisions) {
    // Between them: bands of rows, records that workers share, and several slabs.
    for (const auto& [n, k, rows] :
         {std::array<i64, 3>{2000, 1056, 1}, {700, 4128, 7}, {100, 544, 90}, {50, 96, 1100}, {1500, 1056, 30}}) {
      const MatmulCase call{.format = q5_0, .n = n, .k = k, .rows = rows, .precision = precision, .bias = Bias::tensor};
      const ScopedThreads one(1);
      const std::vector<float> alone = run_matmul(cpu, call).got;
      for (const int threads : {2, 5, 16}) {
        const ScopedThreads many(threads);
        CHECK_MESSAGE(run_matmul(cpu, call).got == alone, call.describe(), " on ", threads, " threads");
      }
    }
  }
}

TEST_CASE("matmul_selected on the CPU gives the same bits whatever the number of threads") {
  constexpr i64 experts = 12;
  constexpr i64 n = 200;
  constexpr i64 k = 544;
  constexpr i64 tokens = 300;
  const auto blocks = support::random_blocks(q5_0, experts * n * k, 1);
  const Weight weight(blocks, q5_0, std::array<std::int64_t, 3>{experts, n, k}, false, Device::open("cpu"));
  const std::vector<float> x = support::gaussian(tokens * k, 2);
  // Expert 0 has several bands of rows, and the others from 1 row to 150.
  std::vector<std::int32_t> indices(tokens * 2);
  for (i64 token = 0; token < tokens; ++token) indices[2 * token + 1] = 1 + std::countr_zero(u64(token + 1));
  const auto run = [&](int threads) {
    const ScopedThreads scope(threads);
    std::vector<float> out(tokens * 2 * n);
    matmul_selected({x.data(), DType::float32, {tokens, 1, k}}, weight, {indices.data(), DType::int32, {tokens, 2}},
                    {out.data(), DType::float32, {tokens, 2, n}});
    return out;
  };
  const std::vector<float> alone = run(1);
  const std::size_t expert_bytes = blocks.size() / experts;
  for (i64 row = 0; row < 2 * tokens; row += 3) {
    const support::BlockMatrix expert{std::span(blocks).subspan(indices[row] * expert_bytes, expert_bytes), q5_0, n, k};
    REQUIRE(error_of_rows(&alone[row * n], n, std::span(x).subspan(row / 2 * k, k), expert) < 1e-5);
  }
  for (const int threads : {2, 5, 16}) CHECK(run(threads) == alone);
}

TEST_CASE("results too large for the cache are right at any alignment") {
  constexpr i64 rows = 2200;
  constexpr i64 k = 2080;
  const ScopedThreads two(2);
  const auto blocks = support::random_blocks(q5_0, rows * k, 1);
  const Weight weight(blocks, q5_0, std::array<std::int64_t, 2>{rows, k}, false, Device::open("cpu"));
  std::vector<float> values(rows * k);
  q5_0.decode(blocks, false, values);
  // Each row starts 4 bytes further into a line than the one before.
  std::vector<float> got(rows * (k + 1));
  const TensorView out(got.data(), DType::float32, {rows, k}, {k + 1, 1});
  const auto count_wrong = [&](const auto& expected) {
    i64 wrong = 0;
    for (i64 i = 0; i < rows * k; ++i) wrong += got[i + i / k] == expected(i) ? 0 : 1;
    return wrong;
  };
  dequantize(weight, out);
  CHECK(count_wrong([&](i64 i) { return values[i]; }) == 0);
  multiply({values.data(), DType::float32, {rows, k}}, weight[0], out);
  CHECK(count_wrong([&](i64 i) { return values[i] * values[i % k]; }) == 0);
}

TEST_CASE("rounding to bf16 keeps subnormals and NaNs, beside ordinary numbers too") {
  const std::array<std::pair<u32, u16>, 5> cases{
      {{0x00018000, 0x0002}, {0x807fffff, 0x8080}, {0x7f800001, 0x7fff}, {0x3f818000, 0x3f82}, {0x7f7fffff, 0x7f80}}};
  // Each fills a vector but for a 1.
  constexpr i64 run = 16;
  constexpr i64 k = run * cases.size();
  std::vector<u32> values;
  std::vector<u16> expected;
  for (i64 i = 0; i < k; ++i) {
    values.push_back(i % run == 0 ? 0x3f800000 : cases[i / run].first);
    expected.push_back(i % run == 0 ? 0x3f80 : cases[i / run].second);
  }
  std::vector<u16> got(k);
  dequantize(Weight(std::as_bytes(std::span(values)), Format::named("f32"), std::array<std::int64_t, 1>{k}, false,
                    Device::open("cpu")),
             {got.data(), DType::bfloat16, {k}});
  CHECK(got == expected);
}

TEST_CASE("small weights that share pages outlive their neighbours") {
  const std::array<std::int64_t, 2> shape{300, 1056};
  const auto blocks = support::random_blocks(q5_0, shape[0] * shape[1], 1);
  std::vector<Weight> kept;
  // More than one region holds.
  for (int i = 0; i < 400; ++i) {
    const Weight weight(blocks, q5_0, shape, false, Device::open("cpu"));
    if (i % 50 == 1) kept.push_back(weight);
  }
  for (const Weight& weight : kept) CHECK(weight.blocks() == blocks);
}

TEST_CASE("the CPU touches nothing past the blocks, the activations, the bias or the results") {
  constexpr i64 n = 19;
  for (const auto& [format, k] : {std::pair{q5_0, i64{288}}, {Format::named("f16"), 263}}) {
    const FencedMemory blocks(support::random_blocks(format, n * k, 1));
    const Weight weight(blocks.bytes(), format, std::array<std::int64_t, 2>{n, k}, false, Device::open("cpu"));
    const FencedMemory bias(n * sizeof(float));
    for (const i64 rows : {7, 9}) {
      const std::vector<float> values = support::gaussian(rows * k, 2);
      const FencedMemory x(std::as_bytes(std::span(values)));
      const FencedMemory out(rows * n * sizeof(float));
      matmul({x.floats(), DType::float32, {rows, k}}, weight, {out.floats(), DType::float32, {rows, n}},
             {.bias = TensorView(bias.floats(), DType::float32, {n})});
      CHECK(error_of_rows(out.floats(), n, values, {blocks.bytes(), format, n, k}) < 1e-5);
    }
  }
}

TEST_CASE("rows of activations and results may lie more than 2^32 elements apart") {
  constexpr i64 n = 40;
  constexpr i64 k = 64;
  constexpr i64 rows = 9;
  constexpr i64 stride = (i64{1} << 29) + 64;
  const auto blocks = support::random_blocks(q5_0, n * k, 1);
  const Weight weight(blocks, q5_0, std::array<std::int64_t, 2>{n, k}, false, Device::open("cpu"));
  const std::vector<float> values = support::gaussian(rows * k, 2);
  const FencedMemory x(rows * stride * sizeof(float));
  const FencedMemory out(rows * stride * sizeof(float));
  for (i64 row = 0; row < rows; ++row) std::memcpy(x.floats() + row * stride, &values[row * k], k * sizeof(float));
  matmul({x.floats(), DType::float32, {rows, k}, {stride, 1}}, weight,
         {out.floats(), DType::float32, {rows, n}, {stride, 1}});
  CHECK(error_of_rows(out.floats(), stride, values, {blocks, q5_0, n, k}) < 1e-5);
}

TEST_CASE("the last rows of a weight of more than 2^32 bytes are right on the CPU") {
  if (environment("RUDAJIT_TEST_FULL").empty()) {
    report_skipped("it takes 5 GB: set RUDAJIT_TEST_FULL=1");
    return;
  }
  constexpr i64 k = 8192;
  constexpr i64 n = 770'000;
  constexpr i64 last = 20;
  const auto tail = support::random_blocks(q5_0, last * k, 1);
  const FencedMemory blocks(tail.size() / last * n);
  std::ranges::copy(tail, blocks.bytes().last(tail.size()).begin());
  const Weight weight(blocks.bytes(), q5_0, std::array<std::int64_t, 2>{n, k}, false, Device::open("cpu"));
  for (const i64 rows : {1, 9}) {
    const std::vector<float> x = support::gaussian(rows * k, 2);
    std::vector<float> out(rows * n);
    matmul({x.data(), DType::float32, {rows, k}}, weight, {out.data(), DType::float32, {rows, n}});
    CHECK(error_of_rows(&out[n - last], n, x, {tail, q5_0, last, k}) < 1e-5);
  }
}

TEST_CASE("activations near the bottom of f32's range round as well as any") {
  check_matmul(Device::open("cpu"),
               {.format = q5_0, .n = 520, .k = 512, .precision = Precision::fast, .shape_x = [](std::span<float> x) {
                  for (float& value : x) value *= 2e-38F;
                }});
}

TEST_SUITE_END();

}  // namespace
}  // namespace rudajit::test
