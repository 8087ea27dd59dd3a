#include "runtime/ops/delta_rule/cuda_plan.hpp"

#include <algorithm>
#include <array>
#include <limits>

#include "cuda/delta_rule/layout.hpp"
#include "runtime/ops/delta_rule/parameters.hpp"

namespace rudajit::delta_rule {
namespace {

/// The fewest tokens for which chunks pay. Below, the arithmetic hides behind moving the state.
constexpr int gpu_chunked_from = 17;

/// The tokens that delta_rule_steps fetches at once on a GPU: one for each warp, or four.
constexpr int short_fetch = 4;
constexpr int long_fetch = 16;

/// One stage is worked on while two are on their way.
constexpr int most_stages = 3;

/// With this many states, blocks of twice the columns still fill an H100, and share their q and k.
constexpr int heads_for_wide_blocks = 96;

struct Templates : CommonParameters {
  Parameter half = dtype_parameter("dtype", static_cast<int>(DType::bfloat16));
  Parameter gpu_chunk = integer_parameter("chunk", cuda::delta_widest_chunk, 1, cuda::delta_widest_chunk);

  std::array<Parameter, 4> of_steps{half, key_size, value_size,
                                    integer_parameter("chunk", short_fetch, short_fetch, long_fetch, short_fetch)};
  std::array<Parameter, 7> of_solve{half, key_size, gpu_chunk, q_mode, k_mode, v_mode, update_mode};
  std::array<Parameter, 6> of_chunks{
      half, key_size, value_size, gpu_chunk, integer_parameter("warps", 4, 4, 8, 4), update_mode};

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

Launch gpu_launch(const Variant& variant, i64 blocks, int threads, int shared_bytes) {
  return {.variant = variant,
          .grid = {static_cast<u32>(std::min<i64>(blocks, std::numeric_limits<u32>::max())), 1, 1},
          .threads = threads,
          .shared_bytes = shared_bytes,
          .overlaps = true};
}

void carry_stops(Backend& backend, std::span<const Stop> stops, Stop* to, Stream stream) {
  constexpr std::size_t most = cuda::DeltaStopsArguments::most;
  for (std::size_t first = 0; first < stops.size(); first += most) {
    const std::span<const Stop> part = stops.subspan(first, std::min(most, stops.size() - first));
    cuda::DeltaStopsArguments arguments{.stops = {}, .to = to + first};
    std::ranges::copy(part, arguments.stops);
    backend.launch({.variant = stops_variant(backend.target()), .threads = static_cast<int>(part.size())}, &arguments,
                   stream);
  }
}

}  // namespace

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

void launch_on_gpu(Backend& backend, const Problem& problem, const Plan& plan, std::span<const Stop> stops, Call& call,
                   Stream stream) {
  const cuda::DeltaLayout layout{problem.key_size, plan.chunk};
  i64 slots = 0;
  if (plan.chunks) {
    slots = problem.packed ? problem.tokens / plan.chunk + problem.sequences
                           : problem.sequences * divide_up(problem.tokens, plan.chunk);
  }
  const std::size_t record_bytes = slots * problem.value_heads * layout.record_bytes();
  const std::size_t stop_bytes = call.stops.count > Stops::few ? stops.size_bytes() : 0;
  const Scratch scratch(backend, record_bytes + stop_bytes, stream);
  if (stop_bytes > 0) {
    auto* on_device = reinterpret_cast<Stop*>(scratch.data() + record_bytes);
    carry_stops(backend, stops, on_device, stream);
    call.stops.others = on_device;
  }

  if (plan.solve && plan.chunks) {
    const cuda::DeltaChunksArguments arguments{call, scratch.data(), plan.stages};
    backend.launch(gpu_launch(*plan.solve, slots * call.key_heads, 2 * layout.span(), layout.solve_shared_bytes()),
                   &arguments, stream);
    const i64 blocks = problem.sequences * problem.value_heads * divide_up(problem.value_size, 16 * plan.warps);
    backend.launch(gpu_launch(*plan.chunks, blocks, 32 * plan.warps + cuda::delta_copying_threads,
                              layout.chunks_shared_bytes(plan.warps, plan.stages)),
                   &arguments, stream);
  }
  if (plan.steps) {
    const i64 blocks =
        call.sequences_with_padding() * problem.value_heads * divide_up(problem.value_size, cuda::delta_steps_columns);
    backend.launch(gpu_launch(*plan.steps, blocks, cuda::delta_steps_threads,
                              cuda::delta_steps_shared_bytes(problem.key_size, plan.steps_chunk)),
                   &call, stream);
  }
}

Variant stops_variant(const Target& target) { return {kernels().stops, target, std::span<const int>()}; }

std::vector<const KernelTemplate*> cuda_templates() {
  return {&kernels().steps, &kernels().solve, &kernels().chunks, &kernels().stops};
}

}  // namespace rudajit::delta_rule
