// The gated delta rule a chunk at a time, as common/delta_rule/modes.hpp states it. A task keeps some panels of the
// states of one key head in its scratch, and walks the whole sequence.
//
// Decays are running products, never differences of sums, so a steep one costs its neighbours no accuracy.
#pragma once

#include "common/delta_rule/modes.hpp"
#include "host/delta_rule/layout.hpp"
#include "host/delta_rule/rows.hpp"

namespace rudajit::host {

template <class Type, int K, int V, int Chunk, int Rows, int Vectors, class QMode, class KMode, class VMode,
          class UpdateMode>
struct DeltaChunks {
  using Arguments = DeltaChunksArguments;
  static constexpr DeltaChunksLayout layout{K, Chunk, Rows, Vectors, lanes};
  static constexpr int span = layout.span();
  static constexpr int key_width = layout.key_width();
  static constexpr int panel_width = layout.panel_width();
  static constexpr int panels = divide_up(V, panel_width);
  /// Enough for a chunk's rows of q, k, v and out within the tiles of one head.
  static constexpr int fetches_per_tile = divide_up(4 * Chunk, panels* divide_up(K, Rows));
  using Row = Floats[Vectors];
  using Panel = Row[layout.panel_rows()];
  using Square = float[span][span];

  /// Rows from the chunk's end on hold leftovers, which no earlier row depends on.
  struct Workspace {
    float keys[span][key_width];
    float queries[span][key_width];
    Floats key_columns[span / lanes][key_width][1];
    Square key_products;
    Square query_products;
    Square decays;  ///< D
    Square solve;   ///< -L
    Square mix;     ///< M
    float beta[span];
    float decay[span];
    Row updates[span];
    Row scaled_updates[span];
    Panel prefix;
  };
  static_assert(sizeof(Workspace) == sizeof(float) * layout.workspace());

  const delta_rule::Call& call;
  const delta_rule::Sequence sequence;
  const int key_head;
  const int first_member;
  const int members;
  const int first_column;
  const int end_column;
  int start = 0;  ///< the chunk's first token
  int count = 0;  ///< its tokens
  int ahead_token = 0;
  int ahead_array = 0;

  static void run(const Arguments& arguments, i64 task, void* scratch) {
    const delta_rule::Call& call = arguments.call;
    const auto take = [&](int parts) RJ_INLINE {
      const int part = static_cast<int>(task % parts);
      task /= parts;
      return part;
    };
    const int columns = arguments.panels_per_task * panel_width;
    const int column = take(divide_up(V, columns)) * columns;
    const int member = take(divide_up(call.group, arguments.heads_per_task)) * arguments.heads_per_task;
    const int key_head = take(call.key_heads);
    const delta_rule::Sequence sequence = call.sequence(static_cast<int>(task));
    if (!call.is_chunked(sequence)) return;
    [[maybe_unused]] const FlushToZero flush;
    DeltaChunks{call,
                sequence,
                key_head,
                member,
                lesser(arguments.heads_per_task, call.group - member),
                column,
                lesser(V, column + columns)}
        .walk(*static_cast<Workspace*>(scratch));
  }

  RJ_FN void walk(Workspace& work) {
    for_each_panel(work, [&](Panel& state, int head, int column) RJ_INLINE {
      if (call.initial.data == nullptr || K % Rows != 0 || V % panel_width != 0)
        __builtin_memset(state, 0, sizeof state);
      if (call.initial.data == nullptr) return;
      copy_state(from_column(call.initial.of(sequence.initial_row, 0, head), column), dense_matrix(state, panel_width),
                 K, lesser(panel_width, V - column));
    });
    int stop = 0;
    for (; start < sequence.length; start += Chunk) {
      count = lesser(Chunk, sequence.length - start);
      ahead_token = start + Chunk;
      ahead_array = 0;
      int end_stop = stop;
      while (end_stop < call.stops.count && call.stops[end_stop].tokens < start + count) ++end_stop;
      load_keys(work);
      for_each_panel(work, [&](Panel& state, int head, int column) RJ_INLINE {
        if (column == first_column) load_gates(work, head);
        solve(work, state, head, column);
        for (int i = stop; i < end_stop; ++i) {
          const int length = call.stops[i].tokens - start;
          if (length > 0) advance(work, state, work.prefix, length);
          save(length > 0 ? work.prefix : state, i, head, column);
        }
        advance(work, state, state, count);
      });
      stop = end_stop;
    }
    for_each_panel(work, [&](Panel& state, int head, int column) RJ_INLINE {
      for (int i = stop; i < call.stops.count; ++i) save(state, i, head, column);
    });
  }

  template <class Body>
  RJ_FN void for_each_panel(Workspace& work, const Body& body) {
    auto* state = reinterpret_cast<Panel*>(&work + 1);
    for (int member = first_member; member < first_member + members; ++member) {
      RJ_LOOP
      for (int column = first_column; column < end_column; column += panel_width) {
        body(*state++, call.value_head_of(key_head, member), column);
      }
    }
  }

  RJ_FN void save(Panel& state, int stop, int head, int column) const {
    const Matrix to = call.results.of(sequence.result_row, call.stops[stop].slot, head);
    copy_state(dense_matrix(state, panel_width), from_column(to, column), K, lesser(panel_width, V - column));
  }

  /// sums[r] += left(r, j) right[j], for j below `depth`.
  template <int Height, int Width, class Left>
  static RJ_FN void multiply(Floats (&sums)[Height][Width], const Left& left, const Floats (*right)[Width], int depth) {
#pragma unroll 2
    for (i64 j = 0; j < depth; ++j) {
      RJ_UNROLL
      for (int r = 0; r < Height; ++r) {
        RJ_UNROLL
        for (int i = 0; i < Width; ++i) sums[r][i] += left(r, j) * right[j][i];
      }
    }
  }

  template <int Width>
  static RJ_FN auto rows_from(const float (*rows)[Width]) {
    return [rows](int r, i64 j) RJ_INLINE { return rows[r][j]; };
  }

  /// What the heads of a group share: q, k, and their products with k up to the diagonal.
  __attribute__((noinline)) void load_keys(Workspace& work) const {
    const Matrix queries = call.q.of<Type>(sequence, key_head);
    const Matrix keys = call.k.of<Type>(sequence, key_head);
    RJ_LOOP
    for (int t = 0; t < count; ++t) {
      load_head<K>(queries, start + t, call.normalize, call.scale, work.queries[t]);
      load_head<K>(keys, start + t, call.normalize, 1, work.keys[t]);
    }
    for (int first = 0; first < count; first += lanes) {
      auto& columns = work.key_columns[first / lanes];
      RJ_LOOP
      for (int key = 0; key < K; key += lanes) {
        Floats square[lanes];
        for (int t = 0; t < lanes; ++t) square[t] = load<Floats>(&work.keys[first + t][key]);
        transpose(square);
        for (int i = 0; i < lanes; ++i) columns[key + i][0] = square[i];
      }
      for (i64 row = first / Rows * Rows; row < count; row += Rows) {
        Floats sums[2 * Rows][1] = {};
        const auto both = [keys = work.keys + row, queries = work.queries + row](int r, i64 j)
                              RJ_INLINE { return r < Rows ? keys[r][j] : queries[r - Rows][j]; };
        multiply(sums, both, columns, K);
        RJ_UNROLL
        for (int r = 0; r < Rows; ++r) {
          store(&work.key_products[row + r][first], sums[r][0]);
          store(&work.query_products[row + r][first], sums[Rows + r][0]);
        }
      }
    }
  }

  __attribute__((noinline)) void load_gates(Workspace& work, int head) const {
    const Matrix g = call.g.of(sequence);
    const Matrix beta = call.beta.of(sequence);
    float decay = 1;
    RJ_LOOP
    for (int t = 0; t < count; ++t) {
      const float step = __builtin_expf(g.load(start + t, head));
      work.decay[t] = decay *= step;
      work.beta[t] = beta.load(start + t, head);
      RJ_LOOP
      for (int first = 0; first <= t; first += lanes) {
        const Floats above = load<Floats>(&work.decays[greater(t - 1, 0)][first]);
        const Floats decays = lane_numbers() < static_cast<u32>(t - first) ? above * step : splat(1.0F);
        store(&work.decays[t][first], decays);
        store(&work.solve[t][first], -work.beta[t] * decays * load<Floats>(&work.key_products[t][first]));
        store(&work.mix[t][first], decays * load<Floats>(&work.query_products[t][first]));
      }
    }
  }

  template <class Mode>
  static RJ_FN float factor(const Workspace& work, i64 token, i64 length) {
    return Mode::factor({work.beta[token], work.decay[token], work.decays[length - 1][token]});
  }

  /// Finds U by forward substitution, and writes the output.
  __attribute__((noinline)) void solve(Workspace& work, const Panel& state, int head, int column) const {
    const Matrix values = call.v.of<Type>(sequence, head);
    const Matrix out = call.out.of<Type>(sequence, head);
    RJ_LOOP
    for (int t = 0; t < count; ++t) load_values<Strided::quickly>(values, start + t, column, V, work.updates[t]);
    RJ_LOOP
    for (i64 first = 0; first < count; first += Rows) {
      Row sums[Rows] = {};
      multiply(sums, rows_from(work.keys + first), state, K);
      for_each_sum([&](int r, int i) RJ_INLINE {
        sums[r][i] = factor<VMode>(work, first + r, count) * work.updates[first + r][i] -
                     factor<KMode>(work, first + r, count) * sums[r][i];
      });
      multiply(sums, rows_from(work.solve + first), work.updates, first);
      for_each_sum([&](int r, int i) RJ_INLINE {
        RJ_UNROLL
        for (int j = 0; j < r; ++j) sums[r][i] += work.solve[first + r][first + j] * sums[j][i];
        work.updates[first + r][i] = sums[r][i];
      });
    }
    RJ_LOOP
    for (i64 first = 0; first < count; first += Rows) {
      Row sums[Rows] = {};
      multiply(sums, rows_from(work.queries + first), state, K);
      for_each_sum([&](int r, int i) RJ_INLINE { sums[r][i] *= factor<QMode>(work, first + r, count); });
      multiply(sums, rows_from(work.mix + first), work.updates, first);
      for_each_sum([&](int r, int i) RJ_INLINE {
        RJ_UNROLL
        for (int j = 0; j <= r; ++j) sums[r][i] += work.mix[first + r][first + j] * work.updates[first + j][i];
        work.scaled_updates[first + r][i] = sums[r][i];  // free until `advance`
      });
    }
    RJ_LOOP
    for (int t = 0; t < count; ++t) {
      for (int i = 0; i < Vectors; ++i) store_values(out, start + t, column + i * lanes, V, work.scaled_updates[t][i]);
    }
  }

  template <class Body>
  static RJ_FN void for_each_sum(const Body& body) {
    static_for<Rows * Vectors>([&](int index) RJ_INLINE { body(index / Vectors, index % Vectors); });
  }

  /// The state after the chunk's first `length` tokens.
  __attribute__((noinline)) void advance(Workspace& work, const Panel& from, Panel& to, int length) {
    RJ_LOOP
    for (int t = 0; t < length; ++t) {
      for (int i = 0; i < Vectors; ++i)
        work.scaled_updates[t][i] = factor<UpdateMode>(work, t, length) * work.updates[t][i];
    }
    const float decay = work.decay[length - 1];
    RJ_LOOP
    for (i64 first = 0; first < K; first += Rows) {
      for (int i = 0; i < fetches_per_tile; ++i) fetch_ahead();
      Row sums[Rows];
      for_each_sum([&](int r, int i) RJ_INLINE { sums[r][i] = decay * from[first + r][i]; });
      const float* keys = work.keys[0] + first;
      multiply(sums, [keys](int r, i64 t) RJ_INLINE { return keys[t * key_width + r]; }, work.scaled_updates, length);
      for_each_sum([&](int r, int i) RJ_INLINE { to[first + r][i] = sums[r][i]; });
    }
  }

  /// Starts one more row of the next chunk on its way. A head's rows lie too far apart for the hardware to foresee.
  RJ_FN void fetch_ahead() {
    if (ahead_token >= lesser(start + 2 * Chunk, sequence.length)) return;
    const auto fetch = [&](const delta_rule::Tokens& array, int head, int first, int end) RJ_INLINE {
      const auto* row = static_cast<const typename Type::Storage*>(array.of<Type>(sequence, head).data) +
                        ahead_token * array.token_stride;
      RJ_LOOP
      for (int i = first; i < end; i += line_bytes / sizeof *row) prefetch_far(row + i);
      prefetch_far(row + end - 1);
    };
    if (ahead_array < 2) {
      fetch(ahead_array == 0 ? call.q : call.k, key_head, 0, K);
      const delta_rule::Span token{sequence.batch, sequence.first + ahead_token, 1};
      const Matrix gate = (ahead_array == 0 ? call.g : call.beta).of(token);
      const int head = call.value_head_of(key_head, first_member);
      prefetch_far(gate.element == Element::float32 ? static_cast<void*>(gate.at<types::float32>(0, head))
                                                    : gate.at<types::float16>(0, head));
    } else {
      const int head = call.value_head_of(key_head, first_member + ahead_array / 2 - 1);
      fetch(ahead_array % 2 == 0 ? call.v : call.out, head, first_column, end_column);
    }
    if (++ahead_array == 2 + 2 * members) {
      ahead_array = 0;
      ++ahead_token;
    }
  }
};

}  // namespace rudajit::host
