#include "runtime/ops/delta_rule/plan.hpp"

#include <array>

#include "runtime/ops/delta_rule/cuda_plan.hpp"
#include "runtime/ops/delta_rule/parameters.hpp"
#include "runtime/ops/host/geometry.hpp"

namespace rudajit::delta_rule {
namespace {

/// A tile of sums on a CPU, and the chunk that suits it.
struct Tile {
  int rows;
  int vectors;
  int chunk;
};

constexpr Tile wide_tile{8, 2, 16};    // 32 registers
constexpr Tile narrow_tile{6, 2, 12};  // 16 registers

/// The fewest tokens for which chunks pay. Below, the sweeps cost less than packing the state.
constexpr int cpu_chunked_from = 16;

struct Templates : CommonParameters {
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
};

const Templates& kernels() {
  static const Templates all;
  return all;
}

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

}  // namespace

Plan plan(const Problem& problem, const Target& target) {
  return target.is_cuda() ? plan_for_gpu(problem, target) : plan_for_cpu(problem, target);
}

std::vector<const KernelTemplate*> templates() {
  std::vector<const KernelTemplate*> all = cuda_templates();
  all.insert(all.begin(), {&kernels().host_steps, &kernels().host_chunks});
  return all;
}

}  // namespace rudajit::delta_rule
