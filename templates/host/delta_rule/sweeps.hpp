// One pass over a state of the gated delta rule. It applies a token, recalls S'k for the next, or does both.
#pragma once

#include "host/delta_rule/rows.hpp"
#include "host/streaming.hpp"

namespace rudajit::host {

/// A later task's state, which comes from memory while this one's is written.
struct Ahead {
  const u8* next = nullptr;
  const u8* end = nullptr;

  template <int Vectors>
  RJ_FN void fetch() {
    if (next >= end) return;
    RJ_UNROLL
    for (int i = 0; i < divide_up(Vectors * vector_bytes, line_bytes); ++i, next += line_bytes) prefetch_far(next);
  }
};

/// Which state a sweep recalls from.
enum class Recall : int { none, own, other };

template <int K, int V>
struct Sweep {
  static constexpr int vectors = divide_up(V, lanes);
  static constexpr bool has_columns = K % lanes == 0 && V % lanes == 0;

  struct Token {
    float query[round_up(K, lanes)];
    float key[round_up(K, lanes)];
    float decay;
  };

  Matrix from;
  Matrix to;
  Matrix other;
  bool by_columns;  ///< as ggml keeps its states
  const Token& token;
  const Token& next;
  const Floats* updates;
  Floats* sums;
  Floats* recalled;
  u64 first_row;  ///< of the half that the sweep before ended on, which the first-level cache still holds

  template <bool Applies, Recall Recalls, bool Streams = false>
  __attribute__((noinline)) void run(Ahead& ahead) const {
    const Sweep sweep = *this;  // copies, which no store can change
    Ahead fetched = ahead;
    if (has_columns && by_columns) {
      sweep.columns<Applies, Recalls, Streams>(fetched);
    } else {
      // A sweep keeps three registers for each vector of a row.
      constexpr int panel_vectors = lesser(vectors, vector_registers / 4);
      constexpr int rest = vectors % panel_vectors;
      RJ_LOOP
      for (int first = 0; first < vectors - rest; first += panel_vectors) {
        sweep.panel<Applies, Recalls, Streams, panel_vectors>(first, fetched);
      }
      if constexpr (rest > 0) sweep.panel<Applies, Recalls, Streams, rest>(vectors - rest, fetched);
    }
    ahead = fetched;
  }

 private:
  template <bool Streams>
  static RJ_FN void put(float* at, Floats value) {
    Streams ? stream(at, value) : store(at, value);
  }

  /// Lane i is the sum of the lanes of vector i.
  static RJ_FN Floats sums_of_lanes(Floats (&parts)[lanes]) {
    sum_neighbours<lanes>(parts);
    return parts[0];
  }

  template <bool Applies, Recall Recalls, bool Streams>
  RJ_FN void columns(Ahead& ahead) const {
    const Token applied = token;
    const Token asked = next;
    RJ_LOOP
    for (int block = 0; block < vectors; ++block) {
      Floats column_sums[lanes];
      Floats column_recalls[lanes];
      RJ_LOOP
      for (int j = 0; j < lanes; ++j) {
        const float update = Applies ? load<float>(reinterpret_cast<const float*>(updates + block) + j) : 0;
        if constexpr (Applies) ahead.fetch<K / lanes>();
        const float* old = from.at<types::float32>(0, block * lanes + j);
        float* fresh = to.at<types::float32>(0, block * lanes + j);
        const float* others = other.at<types::float32>(0, block * lanes + j);
        Floats sum{};
        Floats recall{};
        RJ_UNROLL
        for (int row = 0; row < K; row += lanes) {
          auto value = load<Floats>(old + row);
          if constexpr (Applies) {
            value = opaque(value * applied.decay) + load<Floats>(applied.key + row) * update;
            put<Streams>(fresh + row, value);
            sum += load<Floats>(applied.query + row) * value;
          }
          if constexpr (Recalls == Recall::other) value = load<Floats>(others + row);
          if constexpr (Recalls != Recall::none) recall += load<Floats>(asked.key + row) * value;
        }
        column_sums[j] = sum;
        column_recalls[j] = recall;
      }
      if constexpr (Applies) sums[block] = sums_of_lanes(column_sums);
      if constexpr (Recalls != Recall::none) recalled[block] = sums_of_lanes(column_recalls);
    }
  }

  template <bool Applies, Recall Recalls, bool Streams, int Count>
  RJ_FN void panel(int first, Ahead& ahead) const {
    Floats panel_updates[Count];
    Floats panel_sums[Count] = {};
    Floats panel_recalls[Count] = {};
    for (int i = 0; i < Count && Applies; ++i) panel_updates[i] = updates[first + i];
    const float decay = Applies ? token.decay : 0;

    RJ_LOOP
    for (u64 n = 0; n < K; ++n) {
      const i64 row = (first_row + n) % K;
      const float* old = from.at<types::float32>(row, 0) + first * lanes;
      float* fresh = to.at<types::float32>(row, 0) + first * lanes;
      // Another state is summed in the order of a first sweep, so that a head's bits do not depend on its neighbours.
      const i64 recalled_row = Recalls == Recall::other ? static_cast<i64>(n) : row;
      const float* others = other.at<types::float32>(recalled_row, 0) + first * lanes;
      if constexpr (Applies) ahead.fetch<Count>();
      const float key = Applies ? token.key[row] : 0;
      const float query = Applies ? token.query[row] : 0;
      const float next_key = Recalls != Recall::none ? next.key[recalled_row] : 0;
      RJ_UNROLL
      for (int i = 0; i < Count; ++i) {
        auto value = load<Floats>(old + i * lanes);
        if constexpr (Applies) {
          value = opaque(value * decay) + key * panel_updates[i];
          put<Streams>(fresh + i * lanes, value);
          panel_sums[i] += query * value;
        }
        if constexpr (Recalls == Recall::other) value = load<Floats>(others + i * lanes);
        if constexpr (Recalls != Recall::none) panel_recalls[i] += next_key * value;
      }
    }
    RJ_UNROLL
    for (int i = 0; i < Count; ++i) {
      if constexpr (Applies) sums[first + i] = panel_sums[i];
      if constexpr (Recalls != Recall::none) recalled[first + i] = panel_recalls[i];
    }
  }
};

}  // namespace rudajit::host
