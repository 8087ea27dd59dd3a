// Counts allocations by standing in for glibc's functions, in the whole test program.
#include <doctest/doctest.h>

#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <thread>

#include "rudajit/arrays.hpp"
#include "rudajit/delta_rule.hpp"
#include "rudajit/matrix_exp.hpp"
#include "rudajit/operations.hpp"
#include "support/devices.hpp"
#include "support/matmul_case.hpp"
#include "tools/support/random_data.hpp"

namespace {

std::atomic<bool> counting{false};
std::atomic<int> allocations{0};

}  // namespace

// A sanitizer has its own stand-ins.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
// NOLINTBEGIN(bugprone-reserved-identifier,readability-inconsistent-declaration-parameter-name)
extern "C" {
void* __libc_malloc(std::size_t bytes);
void* __libc_memalign(std::size_t alignment, std::size_t bytes);

void* malloc(std::size_t bytes) noexcept {
  if (counting) ++allocations;
  return __libc_malloc(bytes);
}

void* aligned_alloc(std::size_t alignment, std::size_t bytes) noexcept {
  if (counting) ++allocations;
  return __libc_memalign(alignment, bytes);
}

int posix_memalign(void** memory, std::size_t alignment, std::size_t bytes) noexcept {
  *memory = aligned_alloc(alignment, bytes);
  return *memory == nullptr ? ENOMEM : 0;
}
}
// NOLINTEND(bugprone-reserved-identifier,readability-inconsistent-declaration-parameter-name)
#define RUDAJIT_COUNTS_ALLOCATIONS
#endif

namespace rudajit::test {
namespace {

int allocations_in(const std::function<void()>& body) {
  allocations = 0;
  counting = true;
  body();
  counting = false;
  return allocations;
}

TEST_CASE("a warm matmul on the CPU allocates nothing" * doctest::test_suite("host compiler")) {
#ifndef RUDAJIT_COUNTS_ALLOCATIONS
  return report_skipped("allocations cannot be counted under a sanitizer");
#endif
  const ScopedThreads threads(3);
  const Device cpu = Device::open("cpu");
  constexpr std::int64_t n = 1024;
  constexpr std::int64_t k = 512;
  const Format format = Format::named("q5_0");
  const auto blocks = support::random_blocks(format, n * k, 1);
  REQUIRE(allocations_in([&] { Weight(blocks, format, std::array{n, k}, false, cpu); }) > 0);

  const Weight w(blocks, format, std::array{n, k}, false, cpu);
  const Weight bias(support::random_blocks(format, n, 2), format, std::array{n}, false, cpu);
  for (const Precision precision : all_precisions) {
    for (const std::int64_t rows : {1, 7, 90}) {
      const std::vector<float> x = support::gaussian(rows * k, 3);
      std::vector<float> out(rows * n);
      const auto call = [&] {
        matmul({x.data(), DType::float32, {rows, k}}, w, {out.data(), DType::float32, {rows, n}},
               {.precision = precision, .bias = bias});
      };
      call();
      CHECK_MESSAGE(allocations_in(call) == 0, rows, " rows, ", name_of(precision));
    }
  }
}

TEST_CASE("a warm gather, add or matmul_selected allocates nothing" * doctest::test_suite("host compiler")) {
#ifndef RUDAJIT_COUNTS_ALLOCATIONS
  return report_skipped("allocations cannot be counted under a sanitizer");
#endif
  const ScopedThreads threads(3);
  constexpr std::int64_t experts = 4;
  constexpr std::int64_t n = 512;
  const Format format = Format::named("q5_0");
  const Weight stack(support::random_blocks(format, experts * n * n, 1), format, std::array{experts, n, n}, false,
                     Device::open("cpu"));
  const Weight table = stack[0];
  const Weight row = table[0];
  for (const std::int64_t tokens : {1, 90}) {
    const std::vector<float> values = support::gaussian(tokens * n, 2);
    std::vector<float> results(tokens * 2 * n);
    std::vector<std::int32_t> picks(tokens * 2);
    for (int i = 0; std::int32_t& pick : picks) pick = i++ % 3;
    const TensorView indices(picks.data(), DType::int32, {tokens, 2});
    const TensorView out(results.data(), DType::float32, {tokens, 2, n});
    const auto call = [&] {
      matmul_selected({values.data(), DType::float32, {tokens, 1, n}}, stack, indices, out);
      gather(table, indices, out);
      add(out, row, out);
      multiply(out, row, out);
    };
    const std::function<void()> body = call;
    body();
    CHECK_MESSAGE(allocations_in(body) == 0, tokens, " tokens");
  }
}

TEST_CASE("a warm delta rule on the CPU allocates nothing" * doctest::test_suite("host compiler")) {
#ifndef RUDAJIT_COUNTS_ALLOCATIONS
  return report_skipped("allocations cannot be counted under a sanitizer");
#endif
  const Device cpu = Device::open("cpu");
  const std::vector<float> in(std::size_t{40} * 32);
  std::vector<float> out(in.size());
  std::vector<float> states(std::size_t{2} * 20 * 32 * 32);
  const std::array offsets{0, 39, 40};
  const std::vector<std::int64_t> lengths(20, 5);
  const TensorView x(in.data(), DType::float32, {1, 40, 1, 32});
  const TensorView gate(in.data(), DType::float32, {1, 40, 1});
  const TensorView state(states.data(), DType::float32, {2, 20, 1, 32, 32});
  const TensorView cu_seqlens(offsets.data(), DType::int32, {3});
  const TensorView pool(states.data(), DType::float32, {40, 1, 32, 32});
  const TensorView state_indices(offsets.data(), DType::int32, {2});
  const auto call = [&] {
    gated_delta_rule(cpu, x, x, x, gate, gate, {out.data(), DType::float32, {1, 40, 1, 32}}, &state,
                     {.cu_seqlens = &cu_seqlens, .states_after = lengths});
    gated_delta_rule(cpu, x, x, x, gate, gate, {out.data(), DType::float32, {1, 40, 1, 32}}, nullptr,
                     {.initial_state = &pool, .state_indices = &state_indices, .cu_seqlens = &cu_seqlens});
  };
  call();
  const std::function<void()> body = call;
  CHECK(allocations_in(body) == 0);
}

TEST_CASE("a warm flip, scan or run-length encoding allocates nothing" * doctest::test_suite("host compiler")) {
#ifndef RUDAJIT_COUNTS_ALLOCATIONS
  return report_skipped("allocations cannot be counted under a sanitizer");
#endif
  const Device cpu = Device::open("cpu");
  constexpr std::int64_t n = 100'000;
  std::vector<float> values(n);
  std::vector<std::int64_t> numbers(2 * n + 1);
  const TensorView x(values.data(), DType::float32, {n});
  const auto whole = [&](int first, std::int64_t size) { return TensorView(&numbers[first], DType::int64, {size}); };
  const auto call = [&] {
    flip(cpu, x, std::array{0}, x);
    scan(cpu, x, x, {.op = "a > b ? a : b  // a text too long to fit inside a string"});
    run_length_encode(cpu, x, {x, whole(0, n), whole(n, n), whole(2 * n, 1)});
  };
  call();
  CHECK(allocations_in(call) == 0);
}

TEST_CASE("a longer sequence takes the CPU's delta rule no more scratch" * doctest::test_suite("host compiler")) {
#ifndef RUDAJIT_COUNTS_ALLOCATIONS
  return report_skipped("allocations cannot be counted under a sanitizer");
#endif
  constexpr std::int64_t longest = 20'000;
  const Device cpu = Device::open("cpu");
  const std::vector<float> in(longest * 32);
  std::vector<float> out(in.size());
  const auto allocations_for = [&](std::int64_t tokens) {
    const TensorView x(in.data(), DType::float32, {1, tokens, 1, 32});
    const TensorView gate(in.data(), DType::float32, {1, tokens, 1});
    const TensorView result(out.data(), DType::float32, {1, tokens, 1, 32});
    return allocations_in([&] { gated_delta_rule(cpu, x, x, x, gate, gate, result, nullptr); });
  };
  // A new thread has kept no scratch from other tests.
  std::array<int, 2> counts{};
  std::thread([&] { counts = {allocations_for(64), allocations_for(longest)}; }).join();
  CHECK(counts[0] > 0);
  CHECK(counts[1] == 0);
}

TEST_CASE("a warm matrix_exp allocates nothing, however many matrices it gets" * doctest::test_suite("host compiler")) {
#ifndef RUDAJIT_COUNTS_ALLOCATIONS
  return report_skipped("allocations cannot be counted under a sanitizer");
#endif
  const ScopedThreads threads(3);
  const Device cpu = Device::open("cpu");
  std::vector<float> values(1 << 20);
  for (const auto& [order, count] : {std::pair<std::int64_t, std::int64_t>{4, 5000}, {70, 12}, {280, 1}}) {
    const auto allocations_for = [&](std::int64_t matrices) {
      const TensorView a(values.data(), DType::float32, {matrices, order, order});
      return allocations_in([&] { matrix_exp(cpu, a, a); });
    };
    allocations_for(count);
    CHECK_MESSAGE(allocations_for(count) == 0, "order ", order);
    if (count > 1) CHECK_MESSAGE(allocations_for(10 * count) == 0, "order ", order);
  }
}

}  // namespace
}  // namespace rudajit::test
