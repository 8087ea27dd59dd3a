// Decoded spans on their way to a caller's array.
//
// A lane owns 32 neighbouring values, so stores straight from the lanes would each touch half a sector in 32 places.
// They pass through the warp's own shared memory instead, and leave in whole lines.
#pragma once

#include "cuda/arguments.hpp"
#include "cuda/decode.cuh"
#include "cuda/values.cuh"

namespace rudajit::cuda {

/// The four lanes 4g to 4g + 3 hold run g: 128 neighbouring values of one row.
template <class Format, class Result>
struct PlainValues {
  using Stored = typename Result::Storage;
  static constexpr int threads = step_kernel_warps * warp_size;
  static constexpr int per_vector = vector_values<Result>;
  static constexpr int run_vectors = step_columns / per_vector;

  struct Run {
    Stored* first;
    int values;  ///< to the row's end; none or fewer for a run that is not there
  };

  u8* codebook = ptx::shared_memory();
  int lane = static_cast<int>(threadIdx.x) % warp_size;
  u32 warp = threadIdx.x / warp_size;
  Vector<Result>* runs =
      reinterpret_cast<Vector<Result>*>(codebook + Decoder<Format>::table_bytes + warp * staged_bytes(sizeof(Stored)));

  /// All threads of the block do this first.
  RJ_FN void start() const {
    Decoder<Format>::template fill_table<threads>(codebook, threadIdx.x);
    ptx::sync_block();
    ptx::admit_next_launch();
    ptx::wait_for_earlier_launches();
  }

  /// Odd runs swap their vectors in pairs, which keeps two runs out of each other's banks.
  [[nodiscard]] RJ_FN Vector<Result>& at(int run, int vector) const {
    return runs[run * run_vectors + (vector ^ run % 2)];
  }

  template <int Row>
  RJ_FN void decode(const Decoder<Format>& step) const {
    static_for<4>([&](auto octet) {
      const Floats8 values = step.template values<Row, octet>(codebook);
      RJ_UNROLL
      for (int first = 0; first < 8; first += per_vector) {
        at(lane / 4, (column_of(lane % 4, 8 * octet) + first) / per_vector) =
            Vector<Result>::of([&](int i) { return values.value[first + i]; });
      }
    });
  }

  /// Stores what decode() left. `run_at(g)` says where run g goes.
  template <class RunAt>
  RJ_FN void store(const Stack& out, int width, const RunAt& run_at) const {
    ptx::sync_warp();
    if (width % per_vector == 0 && has_vectors(out, Result::element, per_vector)) {
      RJ_UNROLL
      for (int first = 0; first < step_runs; first += warp_size / run_vectors) {
        const int index = first + lane / run_vectors;
        const int vector = lane % run_vectors;
        const Run run = run_at(index);
        const Vector<Result> values = at(index, vector);
        if (vector * per_vector < run.values) reinterpret_cast<Vector<Result>*>(run.first)[vector] = values;
      }
    } else {
      RJ_LOOP
      for (int index = 0; index < step_runs; ++index) {
        const Run run = run_at(index);
        for (int i = lane; i < lesser(run.values, step_columns); i += warp_size) {
          run.first[i * out.first.column_stride] =
              reinterpret_cast<const Stored*>(&at(index, i / per_vector))[i % per_vector];
        }
      }
    }
    ptx::sync_warp();
  }
};

}  // namespace rudajit::cuda
