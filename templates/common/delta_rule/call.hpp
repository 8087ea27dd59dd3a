// A call of the gated delta rule, as its kernels see it on every device.
#pragma once

#include "common/matrix.hpp"
#include "common/status.hpp"

namespace rudajit::delta_rule {

inline constexpr int max_head_size = 256;
inline constexpr int max_chunk = 128;
inline constexpr int max_tokens = 1 << 30;
inline constexpr float norm_epsilon = 1e-6F;

/// Where a sequence's tokens lie.
struct Span {
  i64 batch;
  int first;
  int length;
};

/// An array of [B, T, H, size]. Strides count elements.
struct Tokens {
  void* data;
  i64 batch_stride;
  i64 token_stride;
  i64 head_stride;
  i64 value_stride;

  /// A row for each token of the span.
  template <class Type>
  [[nodiscard]] RJ_FN Matrix of(const Span& span, int head) const {
    const i64 first = span.batch * batch_stride + span.first * token_stride + head * head_stride;
    return {static_cast<typename Type::Storage*>(data) + first, token_stride, value_stride, Type::element};
  }
};

/// An array of [B, T, H], whose type is known only at run time.
struct Gate {
  Matrix values;  ///< tokens by heads
  i64 batch_stride;

  [[nodiscard]] RJ_FN Matrix of(const Span& span) const {
    const i64 first = span.batch * batch_stride + span.first * values.row_stride;
    Matrix rows = values;
    rows.data = static_cast<u8*>(rows.data) + first * (rows.element == Element::float32 ? 4 : 2);
    return rows;
  }
};

/// An array of [rows, slots, Hv, K, V].
struct States {
  float* data;
  i64 row_stride;
  i64 slot_stride;
  i64 head_stride;
  i64 key_stride;
  i64 value_stride;

  [[nodiscard]] RJ_FN Matrix of(i64 row, int slot, int head) const {
    return {data + (row * row_stride + slot * slot_stride + head * head_stride), key_stride, value_stride,
            Element::float32};
  }
};

/// A list of i32 or i64.
struct Integers {
  const u8* data;
  i64 byte_stride;
  bool wide;

  [[nodiscard]] RJ_FN i64 operator[](i64 index) const {
    const u8* at = data + index * byte_stride;
    return wide ? read<i64>(at) : read<i32>(at);
  }

  template <class T>
  static RJ_FN T read(const u8* at) {
#ifdef RJ_SM
    return *reinterpret_cast<const T*>(at);
#else
    return bits_as<T>(*reinterpret_cast<const u8(*)[sizeof(T)]>(at));
#endif
  }
};

/// The state after `tokens` tokens, or after the last if there are fewer, goes to `slot`. The final state is one too.
struct Stop {
  int tokens;
  int slot;
};

/// In rising order of tokens. A few travel with the arguments, and more lie in the device's memory.
struct Stops {
  static constexpr int few = 16;
  Stop own[few];
  const Stop* others;
  int count;

  [[nodiscard]] RJ_FN Stop operator[](int index) const { return count <= few ? own[index] : others[index]; }
};

struct Sequence : Span {
  enum class Kind : int { good, skipped, bad };
  Kind kind;
  i64 initial_row;
  i64 result_row;  ///< negative where no state is written
};

struct Call {
  Tokens q;
  Tokens k;
  Tokens v;
  Tokens out;
  Gate g;
  Gate beta;
  States initial;  ///< null for zeros
  States results;
  Stops stops;
  Integers offsets;  ///< null unless the sequences are packed
  Integers indices;  ///< null unless `initial` is a pool
  i64 pool_rows;
  Status status;
  int sequences;
  int tokens;
  int key_heads;
  int group;  ///< value heads for each key head
  /// The chunked kernels take the good sequences of this length or more, and the recurrent one all others.
  int chunked_from;
  float scale;
  bool tiled;
  bool normalize;
  bool updates_pool;

  [[nodiscard]] RJ_FN int value_heads() const { return key_heads * group; }
  [[nodiscard]] RJ_FN int key_head_of(int head) const { return tiled ? head % key_heads : head / group; }
  [[nodiscard]] RJ_FN int value_head_of(int key_head, int member) const {
    return tiled ? member * key_heads + key_head : key_head * group + member;
  }

  /// Packed sequences have a skipped one behind them: the tokens past the last offset.
  [[nodiscard]] RJ_FN int sequences_with_padding() const { return sequences + (offsets.data != nullptr ? 1 : 0); }

  /// Its span lies within the arrays whatever the offsets are.
  [[nodiscard]] RJ_FN Sequence sequence(int index) const {
    Sequence found{{index, 0, tokens}, Sequence::Kind::good, index, index};
    const bool padding = index == sequences;
    if (padding || indices.data != nullptr) {
      found.initial_row = padding ? -1 : indices[index];
      if (padding || updates_pool) found.result_row = found.initial_row;
      if (found.initial_row < 0) found.kind = Sequence::Kind::skipped;
      if (found.initial_row >= pool_rows) found.kind = Sequence::Kind::bad;
    }
    if (offsets.data != nullptr) {
      const auto is_token = [&](i64 offset) { return offset >= 0 && offset <= tokens; };
      i64 first = offsets[index];
      i64 end = padding ? tokens : offsets[index + 1];
      if (!is_token(first) || !is_token(end) || end < first || (index == 0 && first != 0)) {
        // The sequence before an offset that is out of range takes the tokens of both.
        found.kind = Sequence::Kind::bad;
        if (index == 0) first = 0;
        if (!is_token(end)) end = index + 1 < sequences ? offsets[index + 2] : tokens;
        if (!is_token(first) || !is_token(end) || end < first) first = end = 0;
      }
      found.batch = 0;
      found.first = static_cast<int>(first);
      found.length = static_cast<int>(end - first);
    }
    return found;
  }

  [[nodiscard]] RJ_FN bool is_chunked(const Sequence& sequence) const {
    return sequence.kind == Sequence::Kind::good && sequence.length >= chunked_from;
  }

  /// What a sequence that is not good gets, in one column of a head, from `row` on in steps of `step`: NaN as the
  /// output of a bad one, and zeros as the output and the states of a skipped one.
  template <class Type>
  RJ_FN void fill(const Sequence& sequence, int head, int key_size, int column, int row, int step) const {
    const bool bad = sequence.kind == Sequence::Kind::bad;
    if (bad) status.set();
    const Matrix rows = out.of<Type>(sequence, head);
    RJ_LOOP
    for (int token = row; token < sequence.length; token += step) {
      rows.store(token, column, bits_as<float>(bad ? 0x7fc00000U : 0U));
    }
    if (bad || sequence.result_row < 0) return;
    RJ_LOOP
    for (int stop = 0; stop < stops.count; ++stop) {
      const Matrix state = results.of(sequence.result_row, stop, head);
      RJ_LOOP
      for (int key = row; key < key_size; key += step) state.store(key, column, 0);
    }
  }
};

}  // namespace rudajit::delta_rule
