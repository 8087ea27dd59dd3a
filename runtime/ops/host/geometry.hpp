// What planning knows of a CPU level's vectors, and of the packed weights that follow from them.
#pragma once

#include "host/arguments.hpp"
#include "runtime/ops/gguf_kernels.hpp"

namespace rudajit::host {

int vector_bytes_of(const Target& target);

ByteProduct byte_product_of(const Target& target);

/// The weight, with no memory yet.
PackedMatrix packed_matrix(const WeightExtent& extent, const Target& target);

PackedMatrix packed_matrix(const PackedWeight& weight, i64 index);

/// How many tasks to make of `bytes` of memory traffic, which falls into `pieces`.
int streaming_tasks(i64 bytes, i64 pieces, Capacity capacity);

Output plan_output(const Stack& stack, i64 matrices, i64 rows, i64 width, Capacity capacity);

}  // namespace rudajit::host
