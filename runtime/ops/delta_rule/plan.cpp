#include "runtime/ops/delta_rule/plan.hpp"

#include <algorithm>
#include <array>

#include "cuda/delta_rule/layout.hpp"
#include "runtime/ops/host/geometry.hpp"
#include "runtime/ops/parameters.hpp"

namespace rudajit::delta_rule {
namespace {

/// The types of common/delta_rule/modes.hpp.
enum Mode : int { plain, beta, beta_decay, decay, remaining };

Parameter mode_parameter(std::string_view name, Mode default_mode) {
  static constexpr std::array<std::string_view, 5> names{"plain", "beta", "beta_decay", "decay", "remaining"};
  return {.name = name,
          .kind = Parameter::Kind::type,
          .default_value = default_mode,
          .choices = names,
          .scope = "rudajit::delta_rule::modes"};
}

/// A tile of sums on a CPU, and the chunk that suits it.
struct Tile {
  int rows;
  int vectors;
  int chunk;
};

constexpr Tile wide_tile{8, 2, 16};    // 32 registers
constexpr Tile narrow_tile{6, 2, 12};  // 16 registers

// The fewest tokens for which chunks pay. Below, a CPU's sweeps cost less than packing the state, and a GPU's
// arithmetic hides behind moving it.
constexpr int cpu_chunked_from = 16;
constexpr int gpu_chunked_from = 17;

/// The tokens that delta_rule_steps fetches at once on a GPU: one for each warp, or four.
constexpr int short_fetch = 4;
constexpr int long_fetch = 16;

/// One stage is worked on while two are on their way.
constexpr int most_stages = 3;

/// With this many states, blocks of twice the columns still fill an H100, and share their q and k.
constexpr int heads_for_wide_blocks = 96;

struct Templates {
  Parameter dtype = dtype_parameter("dtype");
  Parameter half = dtype_parameter("dtype", static_cast<int>(DType::bfloat16));
  Parameter key_size = integer_parameter("key_size", 128, 1, max_head_size);
  Parameter value_size = integer_parameter("value_size", 128, 1, max_head_size);
  Parameter gpu_chunk = integer_parameter("chunk", cuda::delta_widest_chunk, 1, cuda::delta_widest_chunk);
  Parameter q_mode = mode_parameter("q_mode", decay);
  Parameter k_mode = mode_parameter("k_mode", beta_decay);
  Parameter v_mode = mode_parameter("v_mode", beta);
  Parameter update_mode = mode_parameter("update_mode", remaining);

  std::array<Parameter, 3> of_host_steps{dtype, key_size, value_size};
  std::array<Parameter, 10> of_host_chunks{dtype,
                                           key_size,
                                           value_size,
                                           integer_parameter("chunk", wide_tile.chunk, 1, max_chunk),
                                           integer_parameter("tile_rows", wide_tile.rows, 1, 16),
                                           integer_parameter("tile_vectors", wide_tile.vectors, 1, 4),
                                           q_mode,
                                           k_mode,
                                           v_mode,
                                           update_mode};
  std::array<Parameter, 4> of_steps{half, key_size, value_size,
                                    integer_parameter("chunk", short_fetch, short_fetch, long_fetch, short_fetch)};
  std::array<Parameter, 7> of_solve{half, key_size, gpu_chunk, q_mode, k_mode, v_mode, update_mode};
  std::array<Parameter, 6> of_chunks{
      half, key_size, value_size, gpu_chunk, integer_parameter("warps", 4, 4, 8, 4), update_mode};

  KernelTemplate host_steps{.name = "delta_rule_steps",
                            .header = "host/delta_rule/steps.hpp",
                            .symbol = "rudajit::host::DeltaSteps",
                            .parameters = of_host_steps,
                            .summary = "the gated delta rule, token by token"};
  KernelTemplate host_chunks{.name = "delta_rule_chunks",
                             .header = "host/delta_rule/chunks.hpp",
                             .symbol = "rudajit::host::DeltaChunks",
                             .parameters = of_host_chunks,
                             .summary = "the gated delta rule, a chunk at a time"};
  KernelTemplate steps{.name = "delta_rule_steps",
                       .header = "cuda/delta_rule/steps.cuh",
                       .symbol = "rudajit::cuda::DeltaSteps",
                       .cuda = true,
                       .parameters = of_steps,
                       .summary = "The gated delta rule, token by token"};
  KernelTemplate solve{.name = "delta_rule_solve",
                       .header = "cuda/delta_rule/solve.cuh",
                       .symbol = "rudajit::cuda::DeltaSolve",
                       .cuda = true,
                       .parameters = of_solve,
                       .summary = "Solves each chunk's triangular system for delta_rule_chunks"};
  KernelTemplate chunks{.name = "delta_rule_chunks",
                        .header = "cuda/delta_rule/chunks.cuh",
                        .symbol = "rudajit::cuda::DeltaChunks",
                        .cuda = true,
                        .parameters = of_chunks,
                        .summary = "The gated delta rule, a chunk at a time, on the tensor cores"};
  KernelTemplate stops{.name = "delta_rule_stops",
                       .header = "cuda/delta_rule/stops.cuh",
                       .symbol = "rudajit::cuda::DeltaStops",
                       .cuda = true,
                       .parameters = {},
                       .summary = "Carries a long states_after to the GPU"};
};

const Templates& kernels() {
  static const Templates all;
  return all;
}

/// Only the recurrent kernel deals with skipped and bad sequences.
bool needs_steps(const Problem& problem, const Plan& plan) { return !plan.chunks || problem.packed || problem.pooled; }

Plan plan_for_cpu(const Problem& problem, const Target& target) {
  const int dtype = static_cast<int>(problem.dtype);
  Plan plan;
  if (problem.tokens >= cpu_chunked_from) {
    const bool many_registers = host::vector_bytes_of(target) == 64 || target.cpu >= CpuLevel::armv8_a;
    const Tile tile = many_registers ? wide_tile : narrow_tile;
    plan.chunked_from = cpu_chunked_from;
    plan.chunk = problem.chunk != 0 ? problem.chunk : tile.chunk;
    plan.tile_rows = tile.rows;
    plan.tile_vectors = tile.vectors;
    plan.chunks = Variant(kernels().host_chunks, target,
                          {dtype, problem.key_size, problem.value_size, plan.chunk, tile.rows, tile.vectors, decay,
                           beta_decay, beta, remaining});
  }
  if (needs_steps(problem, plan)) {
    plan.steps = Variant(kernels().host_steps, target, {dtype, problem.key_size, problem.value_size});
  }
  return plan;
}

void plan_tensor_cores(const Problem& problem, const Target& target, Plan& plan) {
  const bool has_wgmma = target.sm == 90;
  const bool wide =
      has_wgmma && problem.key_size <= 128 && problem.value_size > 64 &&
      (problem.packed ? std::min(problem.sequences, problem.tokens / 1024) : problem.sequences) * problem.value_heads >=
          heads_for_wide_blocks;
  plan.warps = wide ? 8 : 4;
  const auto stages_of = [&](int chunk) {
    const int stage_bytes = cuda::DeltaLayout{problem.key_size, chunk}.chunks_shared_bytes(plan.warps, 1);
    return std::min(most_stages, max_shared_bytes(target) / stage_bytes);
  };
  // A large state leaves registers for the sums of half as many tokens.
  const bool fits = problem.key_size <= 128 && stages_of(cuda::delta_widest_chunk) > 1;
  const int widest = cuda::delta_widest_chunk / (fits ? 1 : 2);
  plan.chunk = problem.chunk == 0 ? widest : divide_up(problem.chunk, divide_up(problem.chunk, widest));
  plan.stages = stages_of(plan.chunk);
  plan.chunked_from = gpu_chunked_from;

  const int dtype = static_cast<int>(problem.dtype);
  Target specific = target;
  specific.arch_specific = has_wgmma;
  plan.solve =
      Variant(kernels().solve, target, {dtype, problem.key_size, plan.chunk, decay, beta_decay, beta, remaining});
  plan.chunks = Variant(kernels().chunks, specific,
                        {dtype, problem.key_size, problem.value_size, plan.chunk, plan.warps, remaining});
}

Plan plan_for_gpu(const Problem& problem, const Target& target) {
  // The lengths of packed sequences are on the device. Where they average two tokens, none can hold up the others.
  const bool decodes = problem.packed && problem.tokens <= 2 * problem.sequences;
  Plan plan;
  // Tensor cores would round f32 operands past the bound.
  if (problem.tokens >= gpu_chunked_from && !decodes && problem.dtype != DType::float32 && target.sm >= 80) {
    plan_tensor_cores(problem, target, plan);
  }
  if (needs_steps(problem, plan)) {
    plan.steps_chunk = plan.chunks || decodes || problem.tokens < gpu_chunked_from ? short_fetch : long_fetch;
    plan.steps = Variant(kernels().steps, target,
                         {static_cast<int>(problem.dtype), problem.key_size, problem.value_size, plan.steps_chunk});
  }
  return plan;
}

}  // namespace

Plan plan(const Problem& problem, const Target& target) {
  return target.is_cuda() ? plan_for_gpu(problem, target) : plan_for_cpu(problem, target);
}

Variant stops_variant(const Target& target) { return {kernels().stops, target, std::span<const int>()}; }

std::vector<const KernelTemplate*> templates() {
  const Templates& all = kernels();
  return {&all.host_steps, &all.host_chunks, &all.steps, &all.solve, &all.chunks, &all.stops};
}

}  // namespace rudajit::delta_rule
