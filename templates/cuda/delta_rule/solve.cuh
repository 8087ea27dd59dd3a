// The part of the chunked delta rule that needs no state, for all chunks at once: the records of layout.hpp, in the
// terms of common/delta_rule/modes.hpp. A block takes one chunk of one key head, and a warp 16 of its tokens.
//
// The system is solved in blocks of 16 x 16, with each operand as two bf16 terms: where keys are alike, its sums cancel
// too much for one.
#pragma once

#include "common/delta_rule/modes.hpp"
#include "cuda/delta_rule/tile.cuh"

namespace rudajit::cuda {

template <class Half, int K, int Chunk, class QMode, class KMode, class VMode, class UpdateMode>
struct DeltaSolve {
  using Arguments = DeltaChunksArguments;
  static constexpr int span = DeltaLayout{K, Chunk}.span();
  static constexpr int key_tile_bytes = DeltaLayout{K, Chunk}.tile_bytes(K);
  static constexpr int system_tile_bytes = DeltaLayout{K, Chunk}.tile_bytes(span);
  static constexpr int tiles_bytes = DeltaLayout{K, Chunk}.solve_tiles_bytes();
  static constexpr int factors_at = DeltaLayout{K, Chunk}.factors_at();
  static constexpr int record_bytes = DeltaLayout{K, Chunk}.record_bytes();
  static constexpr int blocks = span / 16;
  static constexpr int threads = blocks * warp_size;
  static constexpr int blocks_per_sm = 3;
  static constexpr int tokens_per_lane = divide_up(span, warp_size);
  /// A steeper g leaves nothing of the state either, and would cost the later sums of g their precision.
  static constexpr float least_g = -30;
  static constexpr float log2_e = 1.44269504F;

  using BlockRow = float[blocks * block_sums];
  using Term = types::bfloat16;

  struct alignas(16) OfWarp {
    float log_decay[span];  ///< to base 2, from before the chunk
    float beta[span];
    float diagonal[16][20];  ///< padded to spread over the banks
  };
  struct Shared {
    u8 tiles[tiles_bytes];
    float query_norm[span];
    float key_norm[span];
    OfWarp warps[blocks];
  };
  static_assert(sizeof(Shared) == DeltaLayout{K, Chunk}.solve_shared_bytes());

  struct Gates {
    float g[tokens_per_lane];
    float beta[tokens_per_lane];
  };

  struct Split {
    Words<4> high;
    Words<4> low;
  };

  /// -L below the diagonal, and on it the inverses of the blocks of I + L.
  struct System {
    Tile<span> high;
    Tile<span> low;

    /// sums += a by a block.
    RJ_FN void multiply(float* sums, const Split& a, int row, int column) const {
      const Words<4> b = high.transposed_block(row, column);
      multiply_blocks<Term>(sums, a.high, low.transposed_block(row, column));
      multiply_blocks<Term>(sums, a.low, b);
      multiply_blocks<Term>(sums, a.high, b);
    }
  };

  static RJ_FN void run(const Arguments& arguments) {
    const delta_rule::Call& call = arguments.call;
    const int key_head = static_cast<int>(blockIdx.x % call.key_heads);
    const int slot = static_cast<int>(blockIdx.x / call.key_heads);
    // Later rows have more to do. This spreads them over a multiprocessor's schedulers.
    int row = ptx::shuffle(static_cast<int>((threadIdx.x / warp_size + slot + key_head) % blocks), 0);
    auto& shared = *reinterpret_cast<Shared*>(ptx::shared_memory());
    ptx::wait_for_earlier_launches();
    ptx::admit_next_launch();
    const delta_rule::Span chunk = chunk_in(arguments, slot);
    if (chunk.length <= 0) return;

    const Tile<span> queries{shared.tiles};
    const Tile<span> keys{shared.tiles + key_tile_bytes};
    const int thread = static_cast<int>(threadIdx.x);
    queries.template move<K, threads, true>(call.q.of<Half>(chunk, key_head), chunk.length, K, thread);
    keys.template move<K, threads, true>(call.k.of<Half>(chunk, key_head), chunk.length, K, thread);
    ptx::copy_commit();
    Gates gates = load_gates(call, chunk, call.value_head_of(key_head, 0));
    ptx::copy_wait<0>();
    ptx::sync_block();
    BlockRow query_products = {};
    BlockRow key_products = {};
    multiply_keys(call, shared, row, query_products, key_products);

    const System system{{shared.tiles}, {shared.tiles + system_tile_bytes}};
    const Tile<span> results{shared.tiles + 2 * system_tile_bytes};
    RJ_LOOP
    for (int member = 0; member < call.group; ++member) {
      row = ptx::shuffle(row, 0);  // or dozens of addresses are worked out before the loop, and spill
      OfWarp& own = shared.warps[row];
      const u32 place = static_cast<u32>(slot) * call.value_heads() + call.value_head_of(key_head, member);
      u8* record = arguments.records + u64{place} * record_bytes;
      if (member > 0) ptx::sync_block();
      sum_gates(gates, own);
      if (row == 0) write_factors(shared, own, reinterpret_cast<float*>(record + factors_at));
      BlockRow sums = {};
      weigh(query_products, key_products, own, row, system, sums);
      invert_diagonal(own, row, system);
      ptx::sync_block();

      solve<false>(sums, row, system, results, blocks);
      if (member + 1 < call.group) gates = load_gates(call, chunk, call.value_head_of(key_head, member + 1));
      RJ_UNROLL
      for (int i = 0; i < blocks * block_sums; ++i) sums[i] = 0;
      solve<true>(sums, row, system, results, 0);
      ptx::sync_warp();
      RJ_UNROLL
      for (int i = 0; i < factors_at / threads / 16; ++i) {
        const int at = (i / 4 * span + 16 * row + i % 4 * 4) * panel_row_bytes + 16 * own_lane();
        *reinterpret_cast<Words<4>*>(record + at) = *reinterpret_cast<const Words<4>*>(results.data + at);
      }
    }
  }

  /// Empty for a spare slot. Where bad offsets make sequences share one, it is the first's.
  static RJ_FN delta_rule::Span chunk_in(const Arguments& arguments, int slot) {
    const delta_rule::Call& call = arguments.call;
    const auto chunk_of = [&](int index) -> delta_rule::Span {
      const delta_rule::Sequence sequence = call.sequence(index);
      const i64 start = (slot - arguments.first_slot(index, sequence.first, Chunk)) * Chunk;
      if (!call.is_chunked(sequence) || start < 0 || start >= sequence.length) return {};
      const int done = static_cast<int>(start);
      return {sequence.batch, sequence.first + done, lesser(Chunk, sequence.length - done)};
    };
    const int index = call.offsets.data == nullptr
                          ? slot / divide_up(call.tokens, Chunk)
                          : first_that_fits(call.sequences, [&](int i) { return chunk_of(i).length > 0; });
    return index < call.sequences ? chunk_of(index) : delta_rule::Span{};
  }

  /// Tokens past the end change nothing.
  static RJ_FN Gates load_gates(const delta_rule::Call& call, const delta_rule::Span& chunk, int head) {
    Gates gates{};
    RJ_UNROLL
    for (int i = 0; i < tokens_per_lane; ++i) {
      if (const int token = i * warp_size + own_lane(); token < chunk.length) {
        gates.g[i] = call.g.of(chunk).load(token, head);
        gates.beta[i] = call.beta.of(chunk).load(token, head);
      }
    }
    return gates;
  }

  static RJ_FN void sum_gates(const Gates& gates, OfWarp& own) {
    float before = 0;
    RJ_UNROLL
    for (int i = 0; i < tokens_per_lane; ++i) {
      const float g = gates.g[i] < least_g ? least_g : gates.g[i];  // keeps a NaN
      const float sum = warp_scan(g * log2_e, own_lane()) + before;
      before = from_lane(sum, warp_size - 1);
      if (const int token = i * warp_size + own_lane(); token < span) {
        own.log_decay[token] = sum;
        own.beta[token] = gates.beta[i];
      }
    }
    ptx::sync_warp();
  }

  static RJ_FN void write_factors(const Shared& shared, const OfWarp& own, float* factors) {
    for (int token = own_lane(); token < span; token += warp_size) {
      const auto write = [&](DeltaFactor which, float value) {
        factors[static_cast<int>(which) * span + token] = value;
      };
      const float log_decay = own.log_decay[token];
      const delta_rule::TokenGates gates{own.beta[token], exp2f(log_decay), exp2f(own.log_decay[span - 1] - log_decay)};
      write(DeltaFactor::query, QMode::factor(gates) * shared.query_norm[token]);
      write(DeltaFactor::key, KMode::factor(gates) * shared.key_norm[token]);
      write(DeltaFactor::value, VMode::factor(gates));
      write(DeltaFactor::update, UpdateMode::factor(gates) * shared.key_norm[token]);
      write(DeltaFactor::beta, gates.beta);
      write(DeltaFactor::log_decay, log_decay);
      write(DeltaFactor::key_norm, shared.key_norm[token]);
    }
  }

  /// q.k and k.k up to the diagonal. The tensor cores get q and k as they are, and the norms go on the sums.
  static RJ_FN void multiply_keys(const delta_rule::Call& call, Shared& shared, int row, BlockRow& query_products,
                                  BlockRow& key_products) {
    const Tile<span> queries{shared.tiles};
    const Tile<span> keys{shared.tiles + key_tile_bytes};
    float query_squares[block_sums] = {};
    float key_squares[block_sums] = {};
#pragma unroll 2
    for (int step = 0; step < divide_up(K, 16); ++step) {
      const Words<4> query = queries.block(row, step);
      const Words<4> key = keys.block(row, step);
      multiply_blocks<Half>(query_squares, query, query);
      multiply_blocks<Half>(key_squares, key, key);
      RJ_UNROLL
      for (int column = 0; column < blocks; ++column) {
        if (column > row) continue;
        const Words<4> other = keys.block(column, step);
        multiply_blocks<Half>(query_products + column * block_sums, query, other);
        multiply_blocks<Half>(key_products + column * block_sums, key, other);
      }
    }
    const auto norm = [&](float squares) { return call.normalize ? rsqrtf(squares + delta_rule::norm_epsilon) : 1; };
    RJ_UNROLL
    for (int i = 0; i < block_sums; ++i) {
      if (i / 2 % 2 != i / 4 || row_of_sum(i) != column_of_sum(i)) continue;
      shared.query_norm[16 * row + row_of_sum(i)] = call.scale * norm(query_squares[i]);
      shared.key_norm[16 * row + row_of_sum(i)] = norm(key_squares[i]);
    }
    ptx::sync_block();
    RJ_UNROLL
    for (int i = 0; i < blocks * block_sums; ++i) {
      query_products[i] *= shared.query_norm[16 * row + row_of_sum(i)] * shared.key_norm[column_of_sum(i)];
      key_products[i] *= shared.key_norm[16 * row + row_of_sum(i)] * shared.key_norm[column_of_sum(i)];
    }
  }

  static RJ_FN Split split(const float* sums) {
    const Words<4> high = round_block<Term>(sums);
    float rest[block_sums];
    RJ_UNROLL
    for (int i = 0; i < block_sums; ++i) rest[i] = sums[i] - value_in_block<Term>(high, i);
    return {high, round_block<Term>(rest)};
  }

  /// Gives M, and stores -L.
  static RJ_FN void weigh(const BlockRow& query_products, const BlockRow& key_products, OfWarp& own, int row,
                          const System& system, BlockRow& mix) {
    RJ_UNROLL
    for (int column = 0; column < blocks; ++column) {
      if (column > row) continue;
      float lower[block_sums];
      RJ_UNROLL
      for (int j = 0; j < block_sums; ++j) {
        const int i = column * block_sums + j;
        const int token = 16 * row + row_of_sum(i);
        const float decay = ptx::exp2_flushed(own.log_decay[token] - own.log_decay[column_of_sum(i)]);
        mix[i] = decay * query_products[i];
        lower[j] = -own.beta[token] * decay * key_products[i];
      }
      if (column == row) {
        RJ_UNROLL
        for (int j = 0; j < block_sums; ++j) {
          own.diagonal[row_of_sum(j)][column_of_sum(j)] = lower[j];
          if (column_of_sum(j) > row_of_sum(j)) mix[column * block_sums + j] = 0;
        }
      } else {
        const Split terms = split(lower);
        system.high.store_block(row, column, terms.high);
        system.low.store_block(row, column, terms.low);
      }
    }
    ptx::sync_warp();
  }

  /// By substitution in f32. Two lanes find each row: one stores its high terms, and one its low ones.
  static RJ_FN void invert_diagonal(const OfWarp& own, int row, const System& system) {
    const int line = own_lane() % 16;
    float inverse[16];
    static_for<16>([&](int i) { inverse[i] = i == line ? 1 : 0; });
    RJ_UNROLL
    for (int i = 15; i > 0; --i) {
      RJ_UNROLL
      for (int j = 0; j < i; ++j) inverse[j] += inverse[i] * own.diagonal[i][j];
    }
    RJ_UNROLL
    for (int first = 0; first < 16; first += 8) {
      const Split terms = split(inverse + first);
      if (own_lane() < 16) {
        system.high.piece(16 * row + line, 16 * row + first) = terms.high;
      } else {
        system.low.piece(16 * row + line, 16 * row + first) = terms.low;
      }
    }
  }

  /// Stores sums (I + L)^-1 from block `first` of the results on. Rows do not depend on each other. With Identity, the
  /// sums' diagonal block counts as I, which needs no product.
  template <bool Identity>
  static RJ_FN void solve(BlockRow& sums, int row, const System& system, const Tile<span>& results, int first) {
    RJ_UNROLL
    for (int column = blocks - 1; column >= 0; --column) {
      float solved[block_sums] = {};
      if (column <= row) {
        Split terms;
        if (Identity && column == row) {
          terms = {system.high.block(column, column), system.low.block(column, column)};
          static_for<block_sums>(
              [&](int i) { solved[i] = value_in_block<Term>(terms.high, i) + value_in_block<Term>(terms.low, i); });
        } else {
          system.multiply(solved, split(sums + column * block_sums), column, column);
          terms = split(solved);
        }
        RJ_UNROLL
        for (int earlier = column - 1; earlier >= 0; --earlier) {
          system.multiply(sums + earlier * block_sums, terms, column, earlier);
        }
      }
      results.store_block(row, first + column, round_block<Half>(solved));
    }
  }
};

}  // namespace rudajit::cuda
