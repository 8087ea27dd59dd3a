// The part of the chunked delta rule that carries the state, in the terms of common/delta_rule/modes.hpp.
//
// A warp keeps 16 columns of a state in its tensor-core sums for the whole sequence. Everything is transposed, so that
// each result is the next product's operand in registers, and warps never wait for each other:
//
//   R' = [v]' - S' [k]'      U' = R' ((I + L)^-1)'      out' = S' [q]' + R' (M (I + L)^-1)'      S' = decay S' + U' [k]
//
// Four more warps fill a ring with tiles. The output takes the place of v there, and they write it back.
#pragma once

#include "common/delta_rule/modes.hpp"
#include "cuda/delta_rule/products.cuh"
#include "cuda/delta_rule/sequence.cuh"
#include "cuda/stage_ring.cuh"

namespace rudajit::cuda {

template <class Half, int K, int V, int Chunk, int Warps, class UpdateMode>
struct DeltaChunks {
  using Arguments = DeltaChunksArguments;
  static constexpr int span = DeltaLayout{K, Chunk}.span();
  static constexpr int columns = 16 * Warps;
  static constexpr int key_tile_bytes = DeltaLayout{K, Chunk}.tile_bytes(K);
  static constexpr int record_at = 2 * key_tile_bytes + DeltaLayout{K, Chunk}.tile_bytes(columns);
  static constexpr int factors_at = DeltaLayout{K, Chunk}.factors_at();
  static constexpr int record_bytes = DeltaLayout{K, Chunk}.record_bytes();
  static constexpr int stage_bytes = DeltaLayout{K, Chunk}.stage_bytes(Warps);
  static constexpr int threads = Warps * warp_size + delta_copying_threads;
  static constexpr int blocks_per_sm = 1;
  static constexpr int blocks = span / 16;
  static constexpr int key_blocks = divide_up(K, 16);
  static constexpr int panels = divide_up(K, panel_columns);
  /// How much of the state is rounded at a time: registers allow no more.
  static constexpr int batch_blocks = panels <= 2 ? 8 : 4;

  using Multiply = Products<Half, span>;
  using Panel = float[panel_columns / 2];
  using State = float[panels * panel_columns / 2];
  using Sums = float[span / 2];  ///< a column for each token
  using Operand = Words<4>[blocks];

  struct Stage {
    u8* data;

    [[nodiscard]] RJ_FN Tile<span> queries() const { return {data}; }
    [[nodiscard]] RJ_FN Tile<span> keys() const { return {data + key_tile_bytes}; }
    [[nodiscard]] RJ_FN Tile<span> values() const { return {data + 2 * key_tile_bytes}; }
    [[nodiscard]] RJ_FN Tile<span> record() const { return {data + record_at}; }
    [[nodiscard]] RJ_FN float factor(DeltaFactor which, int token) const {
      return reinterpret_cast<const float*>(data + record_at + factors_at)[static_cast<int>(which) * span + token];
    }
    /// For the token of one of the lane's sums. Two neighbours come in one load.
    [[nodiscard]] RJ_FN float factor_of_sum(DeltaFactor which, int index) const {
      const auto* pairs = reinterpret_cast<const Words<2>*>(data + record_at + factors_at) + own_lane() % 4;
      const Words<2> pair = pairs[static_cast<int>(which) * span / 2 + index / 4 * 4];
      return bits_as<float>(pair.word[index % 2]);
    }
  };

  struct Work {
    delta_rule::Sequence sequence;
    int index;
    int head;
    int first_column;
  };

  static RJ_FN void run(const Arguments& arguments) {
    constexpr int slices = divide_up(V, columns);
    const delta_rule::Call& call = arguments.call;
    const int warp = ptx::shuffle(static_cast<int>(threadIdx.x) / warp_size, 0);
    const int index = static_cast<int>(blockIdx.x / slices / call.value_heads());
    u8* shared = ptx::shared_memory();
    StageRing ring{shared, reinterpret_cast<u64*>(shared + arguments.stages * stage_bytes), arguments.stages,
                   stage_bytes};
    ring.init(2 * delta_copying_threads, Warps);
    ptx::sync_block();
    ptx::wait_for_earlier_launches();
    const Work work{checked_sequence(call, index), index, static_cast<int>(blockIdx.x / slices % call.value_heads()),
                    static_cast<int>(blockIdx.x % slices) * columns};
    if (!call.is_chunked(work.sequence) || lacks_records(call, work)) return;
    if (warp >= Warps) {
      hand_over_registers<false>();
      copy(arguments, work, ring);
    } else {
      hand_over_registers<true>();
      walk(call, work, ring, warp);
    }
  }

  template <bool Multiplies>
  static RJ_FN void hand_over_registers() {
#if RJ_SM == 90 && RJ_SM_SPECIFIC
    if constexpr (Warps == 8) Multiplies ? ptx::grow_registers<216>() : ptx::shrink_registers<72>();
#endif
  }

  /// Behind an offset that falls, which is reported, an earlier sequence may hold this one's slots.
  static RJ_FN bool lacks_records(const delta_rule::Call& call, const Work& work) {
    const auto lies_ahead = [&](int i) {
      return call.offsets[i] > work.sequence.first && call.offsets[i] <= call.tokens;
    };
    return call.offsets.data != nullptr && first_that_fits(work.index, lies_ahead) < work.index;
  }

  static RJ_FN void copy(const Arguments& arguments, const Work& work, StageRing& ring) {
    constexpr int copiers = delta_copying_threads;
    const delta_rule::Call& call = arguments.call;
    const delta_rule::Sequence& sequence = work.sequence;
    const int thread = static_cast<int>(threadIdx.x) % copiers;
    const int key_head = call.key_head_of(work.head);
    const int width = V % columns == 0 ? columns : lesser(columns, V - work.first_column);
    const u8* record =
        arguments.records +
        (arguments.first_slot(work.index, sequence.first, Chunk) * call.value_heads() + work.head) * record_bytes;
    RJ_LOOP
    for (int start = 0, written = -ring.stages * Chunk; written < sequence.length; start += Chunk, written += Chunk) {
      const auto rows_of = [&](const delta_rule::Tokens& array, int first, int head, int column) {
        Matrix rows = array.of<Half>({sequence.batch, sequence.first + first, 0}, head);
        rows.data = rows.at<Half>(0, column);
        return rows;
      };
      ring.fill([&](u8* data, u64* full) {
        const Stage stage{data};
        const int count = lesser(Chunk, sequence.length - start);
        if (count > 0) {
          stage.keys().template move<K, copiers, true>(rows_of(call.k, start, key_head, 0), count, K, thread);
          stage.queries().template move<K, copiers, true>(rows_of(call.q, start, key_head, 0), count, K, thread);
          RJ_UNROLL
          for (int first = 0; first < record_bytes; first += 16 * copiers) {
            if (const int at = first + 16 * thread; at < record_bytes)
              ptx::copy_async(data + record_at + at, record + at);
          }
          record += i64{call.value_heads()} * record_bytes;
        }
        if (written >= 0) {
          stage.values().template move<columns, copiers, false>(
              rows_of(call.out, written, work.head, work.first_column), lesser(Chunk, sequence.length - written), width,
              thread);
        }
        if (count <= 0) return;
        stage.values().template move<columns, copiers, true>(rows_of(call.v, start, work.head, work.first_column),
                                                             count, width, thread);
        ptx::barrier_arrive_after_copies(full);
        ptx::barrier_arrive(full);  // for what was stored
      });
    }
  }

  static RJ_FN void walk(const delta_rule::Call& call, const Work& work, StageRing& ring, int warp) {
    const delta_rule::Sequence& sequence = work.sequence;
    const int column = work.first_column + 16 * warp;
    const auto result = [&](int stop) {
      return call.results.of(sequence.result_row, call.stops[stop].slot, work.head);
    };
    const auto tokens_before = [&](int stop) {
      return stop < call.stops.count ? call.stops[stop].tokens : sequence.length;
    };
    State state = {};
    const auto of_state = [&](int block) { return state + block * block_sums; };
    if (call.initial.data != nullptr)
      move<false>(call.initial.of(sequence.initial_row, 0, work.head), column, of_state);
    int stop = 0;
    int next_stop = tokens_before(0);
    RJ_LOOP
    for (int start = 0; start < sequence.length; start += Chunk) {
      ring.wait();
      Multiply::see_tiles();
      const Stage stage{ring.data(ring.stage)};
      if (const int end = lesser(start + Chunk, sequence.length); next_stop < end) {
        Sums updates;
        find_updates(state, stage, warp, updates);
        RJ_LOOP
        for (; next_stop < end; next_stop = tokens_before(++stop)) {
          save_prefix(state, updates, stage, next_stop - start, result(stop), column);
        }
      }
      advance(state, stage, warp);
      ring.release(ring.stage, own_lane());
      ring.advance();
    }
    ptx::admit_next_launch();
    RJ_LOOP
    for (; stop < call.stops.count; ++stop) move<true>(result(stop), column, of_state);
  }

  /// The warp's share of a state, to or from memory. `sums_of(block)` is called for each 16 rows in turn.
  template <bool Stores, class SumsOf>
  static RJ_FN void move(const Matrix& matrix, int column, const SumsOf& sums_of) {
    float* first = matrix.at<types::float32>(column_of_sum(0), column + row_of_sum(0));
    RJ_UNROLL
    for (int block = 0; block < key_blocks; ++block) {
      float* sums = sums_of(block);
      RJ_UNROLL
      for (int i = 0; i < block_sums; ++i) {
        float* at = first + i % 2 * matrix.row_stride + i / 2 % 2 * 8 * matrix.column_stride;
        if ((16 * block + 16 <= K || 16 * block + column_of_sum(i) < K) &&
            (V % columns == 0 || column + row_of_sum(i) < V)) {
          (Stores ? *at : sums[i]) = Stores ? sums[i] : *at;
        }
        if (i % 4 == 3) first += 8 * matrix.row_stride;
      }
    }
  }

  /// Starts S' k', and where it is wanted S' q', as a group each.
  template <class... Outputs>
  static RJ_FN void recall(const State& state, const Stage& stage, Sums& recalled, Outputs&... output) {
    static_for<divide_up(key_blocks, batch_blocks)>([&](auto batch) {
      constexpr int first = decltype(batch)::value * batch_blocks;
      constexpr int count = lesser(batch_blocks, key_blocks - first);
      if (first > 0) Multiply::template finish<0>(recalled, output...);
      Words<4> rounded[count];
      RJ_UNROLL
      for (int i = 0; i < count; ++i) rounded[i] = round_block<Half>(state + (first + i) * block_sums);
      const auto with = [&](Sums& sums, Tile<span> tile) {
        static_for<count>([&](auto i) {
          Multiply::template across<(first + decltype(i)::value > 0)>(sums, rounded[i], tile, first + i, 0);
        });
        Multiply::commit();
      };
      Multiply::begin(recalled, output...);
      with(recalled, stage.keys());
      (with(output, stage.queries()), ...);
    });
  }

  static RJ_FN void find_residuals(const Sums& recalled, const Stage& stage, int warp, Operand& residuals) {
    static_for<blocks>([&](int block) {
      const Words<4> values = stage.values().transposed_block(block, warp);
      float sums[block_sums];
      static_for<block_sums>([&](int j) {
        const int i = block * block_sums + j;
        sums[j] = stage.factor_of_sum(DeltaFactor::value, i) * value_in_block<Half>(values, j) -
                  stage.factor_of_sum(DeltaFactor::key, i) * recalled[i];
      });
      residuals[block] = round_block<Half>(sums);
    });
  }

  /// Starts the product with the record's first or second triangle. The second adds to the sums.
  template <bool Second>
  static RJ_FN void multiply_triangle(Sums& sums, const Operand& residuals, const Stage& stage) {
    Multiply::begin(sums);
    static_for<blocks>([&](auto i) {
      Multiply::template across<(Second || decltype(i)::value > 0)>(sums, residuals[i], stage.record(),
                                                                    (Second ? blocks : 0) + i, i);
    });
    Multiply::commit();
  }

  template <class Factor>
  static RJ_FN void round_scaled(const Sums& sums, Operand& to, const Factor& factor) {
    static_for<blocks>([&](int block) {
      float scaled[block_sums];
      static_for<block_sums>([&](int j) { scaled[j] = sums[block * block_sums + j] * factor(block * block_sums + j); });
      to[block] = round_block<Half>(scaled);
    });
  }

  /// Each step's arithmetic runs beside a product that the step before has started.
  static RJ_FN void advance(State& state, const Stage& stage, int warp) {
    Sums recalled;
    Sums output;
    recall(state, stage, recalled, output);
    const float decay = ptx::exp2_flushed(stage.factor(DeltaFactor::log_decay, span - 1));
    RJ_UNROLL
    for (int i = 0; i < key_blocks * block_sums; ++i) state[i] *= decay;

    Multiply::template finish<1>(recalled);
    Operand residuals;
    find_residuals(recalled, stage, warp, residuals);
    Sums& updates = recalled;
    multiply_triangle<false>(updates, residuals, stage);

    Multiply::template finish<1>(output);
    RJ_UNROLL
    for (int i = 0; i < span / 2; ++i) output[i] *= stage.factor_of_sum(DeltaFactor::query, i);
    multiply_triangle<true>(output, residuals, stage);

    Multiply::template finish<1>(updates);
    Operand scaled;
    round_scaled(updates, scaled, [&](int i) { return stage.factor_of_sum(DeltaFactor::update, i); });
    Multiply::begin(state);
    RJ_UNROLL
    for (int i = 0; i < panels * blocks; ++i) {
      Multiply::down(reinterpret_cast<Panel*>(state)[i % panels], scaled[i / panels], stage.keys(), i % panels,
                     i / panels);
    }
    Multiply::commit();

    Multiply::template finish<1>(output);
    static_for<blocks>(
        [&](int i) { stage.values().store_transposed_block(i, warp, round_block<Half>(output + i * block_sums)); });
    Multiply::template finish<0>(state);
  }

  static RJ_FN void find_updates(const State& state, const Stage& stage, int warp, Sums& updates) {
    recall(state, stage, updates);
    Multiply::template finish<0>(updates);
    Operand residuals;
    find_residuals(updates, stage, warp, residuals);
    multiply_triangle<false>(updates, residuals, stage);
    Multiply::template finish<0>(updates);
  }

  /// The state after the chunk's first `length` tokens.
  static RJ_FN void save_prefix(const State& state, const Sums& updates, const Stage& stage, int length,
                                const Matrix& to, int column) {
    const float log_decay = length > 0 ? stage.factor(DeltaFactor::log_decay, length - 1) : 0;
    Operand scaled;
    round_scaled(updates, scaled, [&](int i) {
      const float own = stage.factor_of_sum(DeltaFactor::log_decay, i);
      const delta_rule::TokenGates gates{stage.factor_of_sum(DeltaFactor::beta, i), ptx::exp2_flushed(own),
                                         ptx::exp2_flushed(log_decay - own)};
      return column_of_sum(i) < length ? UpdateMode::factor(gates) * stage.factor_of_sum(DeltaFactor::key_norm, i) : 0;
    });
    const float decay = length > 0 ? ptx::exp2_flushed(log_decay) : 1;
    // By mma, a block at a time: the registers that wgmma would take here are not to be had.
    float sums[block_sums];
    move<true>(to, column, [&](int block) {
      RJ_UNROLL
      for (int i = 0; i < block_sums; ++i) sums[i] = decay * state[block * block_sums + i];
      RJ_UNROLL
      for (int i = 0; i < blocks; ++i) multiply_blocks<Half>(sums, scaled[i], stage.keys().transposed_block(i, block));
      return sums;
    });
  }
};

}  // namespace rudajit::cuda
