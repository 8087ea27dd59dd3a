// What holds of the CUDA plans with no device at hand.
#include <doctest/doctest.h>

#include <algorithm>

#include "codegen/environment.hpp"
#include "runtime/binaries.hpp"
#include "runtime/ops/catalog.hpp"
#include "runtime/ops/cuda/matmul_plan.hpp"
#include "runtime/ops/cuda/selected_plan.hpp"
#include "runtime/ops/gguf_checks.hpp"
#include "support/matmul_case.hpp"

namespace rudajit::test {
namespace {

constexpr std::array target_names{"sm_75", "sm_80", "sm_90", "sm_120"};

std::vector<Variant> distinct(std::span<const Variant> variants) {
  std::vector<Variant> all;
  for (const Variant& variant : variants) {
    if (std::ranges::find(all, variant) == all.end()) all.push_back(variant);
  }
  return all;
}

std::vector<Launch> launches_of(const MatmulProblem& problem, const cuda::MatmulChoices& choices, int processors,
                                bool x_is_plain) {
  if (choices.tiles == 0) {
    const cuda::StreamPlan plan = cuda::plan_stream(problem, choices, {processors}, x_is_plain);
    return {plan.convert, plan.multiply};
  }
  const cuda::TilesPlan plan = cuda::plan_tiles(problem, choices, {processors});
  return {plan.arrange, plan.multiply, plan.reduce};
}

bool fits(const Launch& launch, const Target& target) {
  return launch.shared_bytes <= max_shared_bytes(target) && launch.threads <= 1024 && launch.grid[0] < 1U << 31 &&
         launch.grid[1] <= 65535;
}

/// A full run compiles every default variant; otherwise each template once, and a spread of the rest.
void check_compiles(const char* target_name, std::size_t spread) {
  const bool full = !environment("RUDAJIT_TEST_FULL").empty();
  std::vector<Variant> all;
  for (const Format format : Format::all()) {
    for (const std::vector<std::int64_t>& shape : {std::vector<std::int64_t>{4096, 4096}, {8, 4096, 4096}}) {
      const WeightType weight{format, shape, format.index() % 2 == 1};
      std::ranges::copy(variants_for(weight, Target::named(target_name), all_dtypes, all_precisions),
                        back_inserter(all));
    }
  }
  all = distinct(all);
  std::vector<const KernelTemplate*> seen;
  for (std::size_t i = 0; i < all.size(); ++i) {
    const bool first_of_template = std::ranges::find(seen, all[i].kernel) == seen.end();
    if (first_of_template) seen.push_back(all[i].kernel);
    if (!full && !first_of_template && i % spread != spread / 2) continue;
    const Binary binary = obtain_binary(all[i]);
    INFO(all[i].describe());
    CHECK(binary.spill_bytes == 0);
    CHECK(binary.warnings == "");
  }
  const std::size_t tensor_core_templates = 3;
  CHECK(seen.size() == cuda_gguf_kernels().templates().size() - (all[0].target.sm < 80 ? tensor_core_templates : 0));
}

TEST_SUITE_BEGIN("CUDA plans");

TEST_CASE("default variants compile for sm_75 with no spill or warning") { check_compiles("sm_75", 53); }
TEST_CASE("default variants compile for sm_80 with no spill or warning") { check_compiles("sm_80", 109); }
TEST_CASE("default variants compile for sm_90 with no spill or warning") { check_compiles("sm_90", 59); }
TEST_CASE("default variants compile for sm_120 with no spill or warning") { check_compiles("sm_120", 113); }

TEST_CASE("a gate compiles into each kernel that writes results, with no spill or warning") {
  const EpilogueKind gate{epilogue_parameter().parse("silu(y) * a[0]"), 1};
  for (const auto& [name, rows] : {std::pair{"sm_75", 8}, {"sm_90", 1}, {"sm_90", 256}}) {
    const MatmulProblem problem{
        {Format::named("q4_k"), 1, 4096, 4096}, rows, DType::bfloat16, Precision::exact, Target::named(name), gate};
    for (const Launch& launch : launches_of(problem, cuda::usual_choices(problem), 132, true)) {
      const Binary binary = obtain_binary(launch.variant);
      INFO(launch.variant.describe());
      CHECK(binary.spill_bytes == 0);
      CHECK(binary.warnings == "");
    }
  }
}

TEST_CASE("every row count from 1 to 2,000 takes a handful of variants, all of which warm builds") {
  for (const char* name : target_names) {
    const Target target = Target::named(name);
    for (const std::vector<std::int64_t>& shape :
         {std::vector<std::int64_t>{576, 1536}, {4096, 14336}, {151936, 2048}}) {
      const WeightType weight{Format::named("q4_k"), shape};
      const auto warmed = variants_for(weight, target, std::array{DType::bfloat16}, std::array{Precision::exact});
      std::vector<Variant> used;
      for (i64 rows = 1; rows <= 2000; ++rows) {
        const MatmulProblem problem{WeightExtent::of(weight.format, shape), rows, DType::bfloat16, Precision::exact,
                                    target};
        const int processors = rows % 2 == 0 ? 132 : 20;
        for (const Launch& launch :
             launches_of(problem, cuda::default_choices(problem, {processors}), processors, rows % 3 != 0)) {
          used.push_back(launch.variant);
        }
      }
      used = distinct(used);
      CHECK(used.size() <= 12);
      for (const Variant& variant : used) CHECK_MESSAGE(std::ranges::count(warmed, variant) > 0, variant.describe());
    }
  }
}

TEST_CASE("every plan of every format fits its target, up to the largest shapes") {
  const std::array<std::array<i64, 2>, 4> shapes{{{1, 256}, {4096, 14336}, {1 << 26, 256}, {3, 1 << 26}}};
  for (const char* name : target_names) {
    const Target target = Target::named(name);
    int unfit = 0;
    for (std::size_t turn = 0; const Format format : Format::all()) {
      for (i64 rows = 1; rows <= max_matmul_rows; rows *= 2) {
        for (const auto& [n, k] : shapes) {
          const MatmulProblem problem{
              {format, 1, n, k}, rows, all_dtypes[turn % 3], all_precisions[turn / 3 % 2], target};
          std::vector<cuda::MatmulChoices> all = cuda::other_choices(problem);
          all.push_back(cuda::default_choices(problem, {132}));
          for (const cuda::MatmulChoices& choices : all) {
            for (const Launch& launch : launches_of(problem, choices, 132, ++turn % 5 != 0)) {
              if (!fits(launch, target)) ++unfit;
            }
          }
        }
      }
    }
    CHECK_MESSAGE(unfit == 0, target.name());
  }
}

TEST_CASE("every matmul_selected takes a few launches that fit their target, of variants that warm builds") {
  for (std::size_t turn = 0; const char* name : target_names) {
    const Target target = Target::named(name);
    int unfit = 0;
    for (const Format format : Format::all()) {
      for (const std::vector<std::int64_t>& shape :
           {std::vector<std::int64_t>{128, 768, 2048}, {8, 4096, 14336}, {1 << 20, 1, 256}, {1, 3, 1 << 20}}) {
        const std::array dtype{all_dtypes[++turn % 3]};
        const std::array precision{all_precisions[turn / 12 % 2]};
        const auto warmed = variants_for({format, shape}, target, dtype, precision);
        for (const i64 picks : {8, 16, 48, 256, 1000, 4096, 10000, 32768}) {
          const MatmulProblem problem{WeightExtent::of(format, shape), picks, dtype[0], precision[0], target};
          const cuda::MatmulChoices choices = cuda::selected_choices(problem, 8, {132});
          std::vector<Launch> launches = launches_of(problem, choices, 132, picks != 16);
          launches.push_back(cuda::plan_sort(problem, choices, {132}).launch);
          for (const Launch& launch : launches) {
            if (!fits(launch, target) || std::ranges::count(warmed, launch.variant) == 0) ++unfit;
          }
        }
      }
    }
    CHECK_MESSAGE(unfit == 0, target.name());
  }
}

TEST_CASE("one token's experts take one launch, with a block for nearly every multiprocessor") {
  const MatmulProblem problem{
      {Format::named("q4_k"), 128, 768, 2048}, 8, DType::float32, Precision::fast, Target::named("sm_90")};
  const cuda::MatmulChoices choices = cuda::selected_choices(problem, 8, {132});
  const cuda::StreamPlan plan = cuda::plan_stream(problem, choices, {132}, false);
  CHECK(cuda::plan_sort(problem, choices, {132}).launch.grid[0] == 0);
  CHECK(plan.convert.grid[0] == 0);
  CHECK(plan.multiply.grid[0] * plan.multiply.grid[1] == 128);
}

TEST_CASE("packed weights take at most 1.1 times their size in the file") {
  for (const Format format : Format::all()) {
    const WeightExtent extent{format, 1, 4096, 14336};
    const auto packed = static_cast<i64>(cuda_gguf_kernels().matrix_bytes(extent, Target::named("sm_90")));
    CHECK_MESSAGE(10 * packed <= 11 * extent.rows * extent.file_row_bytes(), format.name());
  }
}

TEST_SUITE_END();

}  // namespace
}  // namespace rudajit::test
