// Which kernels a matmul on the CPU launches, and how their work is split. Pure functions.
#pragma once

#include "host/arguments.hpp"
#include "runtime/ops/gguf_kernels.hpp"

namespace rudajit::host {

/// The weight with no memory yet.
PackedMatrix packed_matrix(const WeightExtent& extent, const Target& target);

/// How many tasks to make of `bytes` of memory traffic, which falls into `pieces`.
int streaming_tasks(i64 bytes, i64 pieces, Capacity capacity);

/// What is worth tuning for a machine. Any values within the templates' ranges give right results.
struct MatmulChoices {
  static MatmulChoices defaults(Format format, Precision precision, const Target& target);

  int direct_rows;     ///< up to this many rows take the direct kernel; a power of two
  int tile_strips;     ///< of the panel kernel
  int tile_rows;       ///< likewise
  int prefetch_bytes;  ///< how far ahead the direct kernel fetches weights
};

/// A call is done in slabs of at most this many rows, which bounds its scratch and keeps that in the cache.
inline constexpr int max_slab_rows = 384;

/// One slab. The arguments lack their pointers.
struct MatmulPlan {
  Launch prepare;
  Launch multiply;
  PrepareArguments prepare_arguments;
  MatmulArguments multiply_arguments;
  std::size_t record_bytes;
};

/// `capacity` decides only how the outputs are shared out, and so never changes a result.
MatmulPlan plan_matmul(const WeightExtent& extent, int rows, Precision precision, const Target& target,
                       const MatmulChoices& choices, Capacity capacity);

}  // namespace rudajit::host
