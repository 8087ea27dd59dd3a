// The gated delta rule token by token, on the caller's states where they lie. A task is one head of one sequence.
#pragma once

#include "host/delta_rule/layout.hpp"
#include "host/delta_rule/rows.hpp"
#include "host/streaming.hpp"

namespace rudajit::host {

template <class Type, int K, int V>
struct DeltaSteps {
  using Arguments = DeltaStepsArguments;
  using Sequence = delta_rule::Sequence;
  static constexpr int vectors = divide_up(V, lanes);
  static constexpr int key_width = round_up(K, lanes);
  /// A sweep keeps three registers for each vector of a row.
  static constexpr int panel_vectors = lesser(vectors, vector_registers / 4);

  struct Token {
    float query[key_width];
    float key[key_width];
    float decay;
  };

  /// The next task's state, which comes from memory while this one's is written.
  struct Ahead {
    const u8* next;
    const u8* end;

    template <int Vectors>
    RJ_FN void fetch() {
      if (next >= end) return;
      RJ_UNROLL
      for (int i = 0; i < divide_up(Vectors * vector_bytes, line_bytes); ++i, next += line_bytes) prefetch_far(next);
    }
  };

  static void run(const Arguments& arguments, i64 task, void* scratch) {
    const delta_rule::Call& call = arguments.call;
    const int index = static_cast<int>(task / call.value_heads());
    const int head = static_cast<int>(task % call.value_heads());
    const Sequence sequence = call.sequence(index);
    if (call.is_chunked(sequence)) return;
    if (sequence.kind != Sequence::Kind::good) {
      RJ_LOOP
      for (int column = 0; column < V; ++column) call.fill<Type>(sequence, head, K, column, 0, 1);
      return;
    }
    [[maybe_unused]] const FlushToZero flush;
    const bool by_columns = K % lanes == 0 && V % lanes == 0 && call.initial.key_stride == 1;
    const auto is_sweepable = [&](const Matrix& state) RJ_INLINE {
      return V % lanes == 0 && (by_columns ? state.row_stride : state.column_stride) == 1;
    };
    const Matrix own = by_columns ? transposed(dense_matrix(scratch, K)) : dense_matrix(scratch, vectors * lanes);
    Matrix state = call.initial.data != nullptr ? call.initial.of(sequence.initial_row, 0, head) : own;
    if (call.initial.data == nullptr || !is_sweepable(state)) {
      if (call.initial.data == nullptr || V % lanes != 0) {
        __builtin_memset(scratch, 0, sizeof(float) * delta_steps_scratch(K, V, lanes));
      }
      if (call.initial.data != nullptr) copy_state(state, own, K, V);
      state = own;
    }

    int stop = 0;
    const auto is_due = [&](int done) RJ_INLINE {
      return stop < call.stops.count && lesser(call.stops[stop].tokens, sequence.length) == done;
    };
    const auto result = [&]() RJ_INLINE { return call.results.of(sequence.result_row, call.stops[stop].slot, head); };
    const Matrix queries = call.q.of<Type>(sequence, call.key_head_of(head));
    const Matrix keys = call.k.of<Type>(sequence, call.key_head_of(head));
    const Matrix values = call.v.of<Type>(sequence, head);
    const Matrix out = call.out.of<Type>(sequence, head);
    // Another worker's state would have to travel to this core and back.
    Ahead ahead = (task + 1) % arguments.tasks_each != 0 ? state_after(call, index, head) : Ahead{};
    Token tokens[2];
    Floats recalled[vectors];  // S'k of the next token
    Floats updates[vectors];
    Floats sums[vectors];

    // Round t applies token t, and recalls for token t + 1. The first round only recalls.
    for (int t = -1; t < sequence.length; ++t) {
      const Token& token = tokens[t & 1];
      Token& next = tokens[(t + 1) & 1];
      const bool last = t + 1 == sequence.length;
      if (!last) {
        load_head<K>(queries, t + 1, call.normalize, call.scale, next.query);
        load_head<K>(keys, t + 1, call.normalize, 1, next.key);
        next.decay = __builtin_expf(call.g.of(sequence).load(t + 1, head));
      }
      if (t >= 0) {
        const float beta = call.beta.of(sequence).load(t, head);
        load_values(values, t, 0, V, updates);
        for (int i = 0; i < vectors; ++i) updates[i] = beta * (updates[i] - token.decay * recalled[i]);
        const Matrix to = is_due(t + 1) && is_sweepable(result()) ? result() : own;
        const Sweep step{state, to, by_columns, token, next, updates, sums, recalled, t % 2 == 0 ? K / 2U : 0};
        if (!last) {
          sweep<true, true>(step, ahead);
        } else if (arguments.bypasses_caches && to.data != scratch && !by_columns && is_aligned(to)) {
          sweep<true, false, true>(step, ahead);
          finish_streaming();
        } else {
          sweep<true, false>(step, ahead);
        }
        state = to;
        for (int i = 0; i < vectors; ++i) store_values(out, t, i * lanes, V, sums[i]);
      } else if (!last) {
        sweep<false, true>({state, state, by_columns, token, next, updates, sums, recalled, 0}, ahead);
      }
      for (; is_due(t + 1); ++stop) {
        if (result().data != state.data) copy_state(state, result(), K, V);
      }
    }
  }

  static RJ_FN bool is_aligned(const Matrix& state) {
    return (reinterpret_cast<u64>(state.data) | state.row_stride * sizeof(float)) % line_bytes == 0;
  }

  static RJ_FN Ahead state_after(const delta_rule::Call& call, int index, int head) {
    const delta_rule::States& states = call.initial;
    const bool packed = (states.key_stride == V && states.value_stride == 1) ||  //
                        (states.key_stride == 1 && states.value_stride == K);
    if (++head == call.value_heads()) {
      head = 0;
      ++index;
    }
    if (states.data == nullptr || !packed || index >= call.sequences) return {};
    const Sequence sequence = call.sequence(index);
    if (sequence.kind != Sequence::Kind::good) return {};
    const auto* first = static_cast<const u8*>(states.of(sequence.initial_row, 0, head).data);
    return {first, first + sizeof(float) * K * V};
  }

  /// One pass over a state.
  struct Sweep {
    Matrix from;
    Matrix to;
    bool by_columns;  ///< as ggml keeps its states
    const Token& token;
    const Token& next;
    const Floats* updates;
    Floats* sums;
    Floats* recalled;
    u64 first_row;  ///< of the half that the sweep before ended on, which the first-level cache still holds
  };

  template <bool Applies, bool Recalls, bool Streams = false>
  static RJ_FN void sweep(const Sweep& step, Ahead& ahead) {
    if constexpr (K % lanes == 0 && V % lanes == 0 && !Streams) {
      if (step.by_columns) return sweep_columns<Applies, Recalls>(step, ahead);
    }
    constexpr int rest = vectors % panel_vectors;
    RJ_LOOP
    for (int first = 0; first < vectors - rest; first += panel_vectors) {
      sweep_panel<Applies, Recalls, Streams, panel_vectors>(step, first, ahead);
    }
    if constexpr (rest > 0) sweep_panel<Applies, Recalls, Streams, rest>(step, vectors - rest, ahead);
  }

  /// Lane i is the sum of the lanes of vector i. Each round halves the vectors, and doubles the sums that one holds.
  static RJ_FN Floats sums_of_lanes(Floats (&parts)[lanes]) {
    RJ_UNROLL
    for (int count = lanes / 2; count > 0; count /= 2) {
      RJ_UNROLL
      for (int i = 0; i < count; ++i) {
        parts[i] = shuffle(parts[2 * i], parts[2 * i + 1], [](int j) { return 2 * j; }) +
                   shuffle(parts[2 * i], parts[2 * i + 1], [](int j) { return 2 * j + 1; });
      }
    }
    return parts[0];
  }

  template <bool Applies, bool Recalls>
  static RJ_FN void sweep_columns(const Sweep& step, Ahead& ahead) {
    const Token token = step.token;  // copies, which no store can change
    const Token next = step.next;
    RJ_LOOP
    for (int block = 0; block < vectors; ++block) {
      Floats sums[lanes];
      Floats recalled[lanes];
      RJ_LOOP
      for (int j = 0; j < lanes; ++j) {
        const float* from = step.from.template at<types::float32>(0, block * lanes + j);
        float* to = step.to.template at<types::float32>(0, block * lanes + j);
        const float update = Applies ? load<float>(reinterpret_cast<const float*>(step.updates + block) + j) : 0;
        if constexpr (Applies) ahead.template fetch<K / lanes>();
        Floats sum{};
        Floats recall{};
        RJ_UNROLL
        for (int row = 0; row < K; row += lanes) {
          auto value = load<Floats>(from + row);
          if constexpr (Applies) {
            value = opaque(value * token.decay) + load<Floats>(token.key + row) * update;
            store(to + row, value);
            sum += load<Floats>(token.query + row) * value;
          }
          if constexpr (Recalls) recall += load<Floats>(next.key + row) * value;
        }
        sums[j] = sum;
        recalled[j] = recall;
      }
      if constexpr (Applies) step.sums[block] = sums_of_lanes(sums);
      if constexpr (Recalls) step.recalled[block] = sums_of_lanes(recalled);
    }
  }

  template <bool Applies, bool Recalls, bool Streams, int Count>
  static RJ_FN void sweep_panel(const Sweep& step, int first, Ahead& ahead) {
    Floats updates[Count];
    Floats sums[Count] = {};
    Floats recalled[Count] = {};
    for (int i = 0; i < Count && Applies; ++i) updates[i] = step.updates[first + i];
    const float decay = Applies ? step.token.decay : 0;

    RJ_LOOP
    for (u64 n = step.first_row; n < step.first_row + K; ++n) {
      const i64 row = n % K;
      const float* from = step.from.template at<types::float32>(row, 0) + first * lanes;
      float* to = step.to.template at<types::float32>(row, 0) + first * lanes;
      if constexpr (Applies) ahead.template fetch<Count>();
      const float key = Applies ? step.token.key[row] : 0;
      const float query = Applies ? step.token.query[row] : 0;
      const float next_key = Recalls ? step.next.key[row] : 0;
      RJ_UNROLL
      for (int i = 0; i < Count; ++i) {
        auto value = load<Floats>(from + i * lanes);
        if constexpr (Applies) {
          value = opaque(value * decay) + key * updates[i];
          Streams ? __builtin_nontemporal_store(value, reinterpret_cast<Floats*>(to) + i)
                  : store(to + i * lanes, value);
          sums[i] += query * value;
        }
        if constexpr (Recalls) recalled[i] += next_key * value;
      }
    }
    RJ_UNROLL
    for (int i = 0; i < Count; ++i) {
      if constexpr (Applies) step.sums[first + i] = sums[i];
      if constexpr (Recalls) step.recalled[first + i] = recalled[i];
    }
  }
};

}  // namespace rudajit::host
