// The gated delta rule token by token, on the caller's states where they lie. A task is one head of one sequence.
//
// A head's first token needs a sweep that only reads. Where new states go straight to memory, that rides on the last
// sweep of the head before, so that the writing never stops.
#pragma once

#include "host/delta_rule/layout.hpp"
#include "host/delta_rule/sweeps.hpp"

namespace rudajit::host {

template <class Type, int K, int V>
class DeltaSteps {
 public:
  using Arguments = DeltaStepsArguments;

  /// Takes a claim of tasks, from `task` on.
  static void run(const Arguments& arguments, i64 task, void* scratch) {
    [[maybe_unused]] const FlushToZero flush;
    const delta_rule::Call& call = arguments.call;
    // Another worker's states would have to travel to this core and back.
    const i64 share_end =
        lesser(round_up(task + 1, arguments.tasks_each), i64{call.sequences_with_padding()} * call.value_heads());
    const i64 end = lesser(task + arguments.tasks_per_claim, share_end);
    const auto head_of = [&](i64 number) RJ_INLINE { return number < share_end ? Head(call, number) : Head(); };
    DeltaSteps steps(arguments, scratch);
    for (Head heads[3] = {head_of(task), head_of(task + 1)}; task < end; ++task) {
      heads[2] = head_of(task + 2);
      steps.walk(heads, task + 1 < end);
      heads[0] = heads[1];
      heads[1] = heads[2];
    }
    if (arguments.bypasses_caches) finish_streaming();
  }

 private:
  using Sequence = delta_rule::Sequence;
  using Token = typename Sweep<K, V>::Token;
  static constexpr int vectors = Sweep<K, V>::vectors;

  struct Head {
    Head() = default;
    __attribute__((noinline)) Head(const delta_rule::Call& call, i64 task)
        : sequence(call.sequence(static_cast<int>(task / call.value_heads()))),
          index(static_cast<int>(task % call.value_heads())) {
      const bool steps = sequence.kind == Sequence::Kind::good && !call.is_chunked(sequence);
      if (steps && call.initial.data != nullptr) initial = call.initial.of(sequence.initial_row, 0, index);
    }

    Sequence sequence{};
    int index = 0;
    Matrix initial{};  ///< null unless this kernel reads it
  };

  RJ_FN DeltaSteps(const Arguments& arguments, void* scratch)
      : call_(arguments.call),
        bypasses_caches_(arguments.bypasses_caches),
        by_columns_(Sweep<K, V>::has_columns && call_.initial.key_stride == 1),
        own_(by_columns_ ? transposed(dense_matrix(scratch, K)) : dense_matrix(scratch, vectors * lanes)) {}

  [[nodiscard]] RJ_FN bool is_sweepable(const Matrix& state) const {
    return state.data != nullptr && V % lanes == 0 && (by_columns_ ? state.row_stride : state.column_stride) == 1;
  }

  [[nodiscard]] RJ_FN bool streams_to(const Matrix& state) const {
    const i64 stride = by_columns_ ? state.column_stride : state.row_stride;
    return bypasses_caches_ && state.data != own_.data &&
           (reinterpret_cast<u64>(state.data) | stride * sizeof(float)) % line_bytes == 0;
  }

  static RJ_FN Ahead memory_of(const Matrix& state) {
    const bool packed = (state.row_stride == V && state.column_stride == 1) ||  //
                        (state.row_stride == 1 && state.column_stride == K);
    const auto* first = static_cast<const u8*>(state.data);
    return packed ? Ahead{first, first + sizeof(float) * K * V} : Ahead{};
  }

  /// The caller's, or else a copy.
  [[nodiscard]] RJ_FN Matrix first_state(const Head& head) const {
    if (is_sweepable(head.initial)) return head.initial;
    if (head.initial.data == nullptr || V % lanes != 0) {
      __builtin_memset(own_.data, 0, sizeof(float) * delta_steps_scratch(K, V, lanes));
    }
    if (head.initial.data != nullptr) copy_state(head.initial, own_, K, V);
    return own_;
  }

  __attribute__((noinline)) void load_next_token(const Head& head, int t) {
    turn_ ^= 1;
    Token& token = tokens_[turn_];
    const int key_head = call_.key_head_of(head.index);
    load_head<K>(call_.q.of<Type>(head.sequence, key_head), t, call_.normalize, call_.scale, token.query);
    load_head<K>(call_.k.of<Type>(head.sequence, key_head), t, call_.normalize, 1, token.key);
    token.decay = __builtin_expf(call_.g.of(head.sequence).load(t, head.index));
  }

  /// The first of three heads that follow each other. The second is in the same claim if that `goes_on`.
  RJ_FN void walk(const Head (&heads)[3], bool goes_on) {
    const Head& head = heads[0];
    const Sequence& sequence = head.sequence;
    if (call_.is_chunked(sequence)) return;
    if (sequence.kind != Sequence::Kind::good) {
      RJ_LOOP
      for (int column = 0; column < V; ++column) call_.fill<Type>(sequence, head.index, K, column, 0, 1);
      return;
    }
    Matrix state = first_state(head);
    Floats updates[vectors];
    Floats sums[vectors];
    const auto sweep = [&](const Matrix& to, const Token& token, u64 first_row) RJ_INLINE {
      return Sweep<K, V>{state,   to,   heads[1].initial, by_columns_, token, tokens_[turn_],
                         updates, sums, recalled_,        first_row};
    };
    // A sweep that recalls for the next head has it in the cache already, and fetches the one after.
    Ahead ahead = memory_of(heads[has_recalled_ ? 2 : 1].initial);
    if (!has_recalled_ && sequence.length > 0) {
      load_next_token(head, 0);
      sweep(state, tokens_[turn_], 0).template run<false, Recall::own>(ahead);
    }

    int stop = 0;
    const auto is_due = [&](int done) RJ_INLINE {
      return stop < call_.stops.count && lesser(call_.stops[stop].tokens, sequence.length) == done;
    };
    const auto result = [&]() RJ_INLINE {
      return call_.results.of(sequence.result_row, call_.stops[stop].slot, head.index);
    };
    for (int t = 0;; ++t) {
      for (; is_due(t); ++stop) {
        if (result().data != state.data) copy_state(state, result(), K, V);
      }
      if (t == sequence.length) return;
      const Token& token = tokens_[turn_];
      const float beta = call_.beta.of(sequence).load(t, head.index);
      load_values<Strided::quickly>(call_.v.of<Type>(sequence, head.index), t, 0, V, updates);
      for (int i = 0; i < vectors; ++i) updates[i] = beta * (updates[i] - token.decay * recalled_[i]);

      const Matrix to = is_due(t + 1) && is_sweepable(result()) ? result() : own_;
      const u64 first_row = t % 2 == 0 ? K / 2 : 0;
      has_recalled_ = false;
      if (t + 1 < sequence.length) {
        load_next_token(head, t + 1);
        sweep(to, token, first_row).template run<true, Recall::own>(ahead);
      } else if (!streams_to(to)) {
        sweep(to, token, first_row).template run<true, Recall::none>(ahead);
      } else if (goes_on && heads[1].sequence.length > 0 && is_sweepable(heads[1].initial)) {
        has_recalled_ = true;
        ahead = memory_of(heads[2].initial);
        load_next_token(heads[1], 0);
        sweep(to, token, first_row).template run<true, Recall::other, true>(ahead);
      } else {
        sweep(to, token, first_row).template run<true, Recall::none, true>(ahead);
      }
      state = to;
      const Matrix out = call_.out.of<Type>(sequence, head.index);
      for (int i = 0; i < vectors; ++i) store_values(out, t, i * lanes, V, sums[i]);
    }
  }

  const delta_rule::Call& call_;
  bool bypasses_caches_;
  bool by_columns_;
  Matrix own_;
  Token tokens_[2];
  int turn_ = 0;               ///< which of them was loaded last
  bool has_recalled_ = false;  ///< for the first token of the head that comes next
  Floats recalled_[vectors];   ///< S'k of the token that was loaded last
};

}  // namespace rudajit::host
