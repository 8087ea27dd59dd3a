// Sizes and splits on the CPU, which need no kernel to run.
#include <doctest/doctest.h>

#include <algorithm>

#include "runtime/ops/host/matmul_plan.hpp"
#include "support/matmul_case.hpp"

namespace rudajit::test {
namespace {

const Target avx512 = Target::named("x86-64-v4-vnni");

MatmulProblem problem_of(i64 n, i64 k, i64 rows, Precision precision = Precision::fast) {
  return {{Format::named("q4_k"), 1, n, k}, rows, DType::float32, precision, avx512};
}

host::MatmulSplit split_of(const MatmulProblem& problem, int threads) {
  const host::MatmulChoices choices = host::default_choices(problem);
  return host::plan_split(problem, choices, host::plan_kernels(problem, choices).record, {threads});
}

TEST_SUITE_BEGIN("host plans");

TEST_CASE("packed weights take at most 1.1 times their size in the file") {
  for (const char* target : {"x86-64", "x86-64-v3", "x86-64-v4", "armv8.2-a"}) {
    for (const Format format : Format::all()) {
      for (const i64 width : {256, 576, 896, 4096}) {
        if (width % format.block_values() != 0) continue;
        const WeightExtent extent{format, 1, 48, width};
        const std::size_t bytes = host_gguf_kernels().matrix_bytes(extent, Target::named(target));
        CHECK_MESSAGE(bytes <= 1.1 * extent.rows * extent.file_row_bytes(), format.name(), " at width ", width);
      }
    }
  }
}

TEST_CASE("every row count runs one of a handful of variants, all of them warmed") {
  for (const Precision precision : all_precisions) {
    std::vector<Variant> warmed;
    host_gguf_kernels().add_matmul_variants(problem_of(64, 256, 1).extent, DType::float32, precision, avx512, warmed);
    CHECK(warmed.size() <= 8);
    for (i64 rows = 1; rows <= 2000; ++rows) {
      const MatmulProblem problem = problem_of(64, 256, rows, precision);
      const host::MatmulKernels kernels = host::plan_kernels(problem, host::default_choices(problem));
      REQUIRE(std::ranges::count(warmed, kernels.prepare) + std::ranges::count(warmed, kernels.multiply) == 2);
    }
  }
}

TEST_CASE("scratch grows with neither the weight's rows nor the call's") {
  const host::MatmulSplit small = split_of(problem_of(4096, 4096, 256), 1);
  const host::MatmulSplit tall = split_of(problem_of(1 << 20, 4096, 256), 1);
  CHECK(tall.band_record_bytes == small.band_record_bytes);
  CHECK(tall.kernel_scratch_bytes == small.kernel_scratch_bytes);
  const MatmulProblem longest = problem_of(4096, 4096, max_matmul_rows);
  CHECK(host::slab_rows(longest, host::default_choices(longest)) <= 512);
}

TEST_CASE("a split covers every row, and a model's matrices keep 64 cores busy") {
  for (const i64 rows : {1, 8, 9, 33, 256, 512}) {
    for (const auto& [n, k] : {std::pair{4096, 4096}, {14336, 4096}, {4096, 14336}, {150'000, 1024}}) {
      const host::MatmulSplit split = split_of(problem_of(n, k, rows), 64);
      INFO(n, " x ", k, ", ", rows, " rows");
      CHECK(split.bands * split.band_rows >= rows);
      CHECK((split.bands - 1) * split.band_rows < rows);
      CHECK(split.shares.count >= 56);
      CHECK(split.shares.count <= 64);
    }
  }
  CHECK(split_of(problem_of(32, 256, 1), 64).shares.count == 1);
}

TEST_SUITE_END();

}  // namespace
}  // namespace rudajit::test
