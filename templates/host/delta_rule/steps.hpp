// The gated delta rule token by token, on the caller's states where they lie. A task is one head of one sequence.
#pragma once

#include "host/delta_rule/layout.hpp"
#include "host/delta_rule/rows.hpp"

namespace rudajit::host {

template <class Type, int K, int V>
struct DeltaSteps {
  using Arguments = delta_rule::Call;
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

  /// The next task's state, which comes from memory while this one's is worked on: half in each of two sweeps.
  struct Ahead {
    const u8* next;
    const u8* end;

    template <int Vectors>
    RJ_FN void fetch() {
      if (next >= end) return;
      RJ_UNROLL
      for (int i = 0; i < divide_up(Vectors * vector_bytes, 2 * line_bytes); ++i, next += line_bytes)
        prefetch_far(next);
    }
  };

  static void run(const Arguments& call, i64 task, void* scratch) {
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
    const Matrix own = dense_matrix(scratch, vectors * lanes);
    Matrix state = call.initial.data != nullptr ? call.initial.of(sequence.initial_row, 0, head) : own;
    if (call.initial.data == nullptr || !is_sweepable(state)) {
      __builtin_memset(scratch, 0, sizeof(float) * delta_steps_scratch(K, V, lanes));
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
    Ahead ahead = state_after(call, index, head);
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
        const Sweep step{state, to, token, next, updates, sums, recalled};
        last ? sweep<true, false>(step, ahead) : sweep<true, true>(step, ahead);
        state = to;
        for (int i = 0; i < vectors; ++i) store_values(out, t, i * lanes, V, sums[i]);
      } else if (!last) {
        sweep<false, true>({state, state, token, next, updates, sums, recalled}, ahead);
      }
      for (; is_due(t + 1); ++stop) {
        if (result().data != state.data) copy_state(state, result(), K, V);
      }
    }
  }

  static RJ_FN bool is_sweepable(const Matrix& state) { return V % lanes == 0 && state.column_stride == 1; }

  static RJ_FN Ahead state_after(const Arguments& call, int index, int head) {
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
    const Token& token;
    const Token& next;
    const Floats* updates;
    Floats* sums;
    Floats* recalled;
  };

  template <bool Applies, bool Recalls>
  static RJ_FN void sweep(const Sweep& step, Ahead& ahead) {
    constexpr int rest = vectors % panel_vectors;
    RJ_LOOP
    for (int first = 0; first < vectors - rest; first += panel_vectors) {
      sweep_panel<Applies, Recalls, panel_vectors>(step, first, ahead);
    }
    if constexpr (rest > 0) sweep_panel<Applies, Recalls, rest>(step, vectors - rest, ahead);
  }

  template <bool Applies, bool Recalls, int Count>
  static RJ_FN void sweep_panel(const Sweep& step, int first, Ahead& ahead) {
    Floats updates[Count];
    Floats sums[Count] = {};
    Floats recalled[Count] = {};
    for (int i = 0; i < Count && Applies; ++i) updates[i] = step.updates[first + i];
    const float decay = Applies ? step.token.decay : 0;
    const float* from = static_cast<const float*>(step.from.data) + first * lanes;
    float* to = static_cast<float*>(step.to.data) + first * lanes;
    RJ_LOOP
    for (int row = 0; row < K; ++row, from += step.from.row_stride, to += step.to.row_stride) {
      ahead.template fetch<Count>();
      const float key = Applies ? step.token.key[row] : 0;
      const float query = Applies ? step.token.query[row] : 0;
      const float next_key = Recalls ? step.next.key[row] : 0;
      RJ_UNROLL
      for (int i = 0; i < Count; ++i) {
        auto value = load<Floats>(from + i * lanes);
        if constexpr (Applies) {
          value = opaque(value * decay) + key * updates[i];
          store(to + i * lanes, value);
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
