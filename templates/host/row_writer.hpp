// Writes a caller's array a chunk of a row at a time, for kernels whose limit is memory.
#pragma once

#include "host/arguments.hpp"
#include "host/matrix_io.hpp"
#include "host/streaming.hpp"

namespace rudajit::host {

/// A task's share of an output, counted in chunks of rows, and a place in that.
class Pieces {
 public:
  RJ_FN Pieces(const Output& out, i64 task) : rows_(out.rows), chunks_(divide_up(out.width, chunk_values)) {
    const Part share = Part::of(task, out.tasks, i64{out.matrices} * rows_ * chunks_);
    left_ = share.end - share.first;
    place = {share.first / chunks_ / rows_, share.first / chunks_ % rows_};
    chunk = share.first % chunks_;
  }

  [[nodiscard]] RJ_FN bool done() const { return left_ <= 0; }

  RJ_FN void advance() {
    --left_;
    if (++chunk < chunks_) return;
    chunk = 0;
    place.advance(rows_);
  }

  RowPlace place;
  int chunk;

 private:
  int rows_;
  int chunks_;
  int left_;
};

class RowWriter {
 public:
  /// With `streams`, stores go past the cache where their address allows, which saves reading each line first.
  explicit RJ_FN RowWriter(const Output& out)
      : to_(out.stack), width_(out.width), streams_(out.streams && can_stream) {}
  RowWriter(const RowWriter&) = delete;
  RowWriter& operator=(const RowWriter&) = delete;

  RJ_FN ~RowWriter() {
    if (streams_) finish_streaming();
  }

  /// `values(i)` gives vector i of the chunk.
  template <class Source>
  RJ_FN void write(RowPlace place, int chunk, const Source& values) const {
    const Matrix row = place.in(to_);
    const int column = chunk * chunk_values;
    const int count = lesser(chunk_values, width_ - column);
    const int pairs = row.column_stride == 1 ? count / (2 * lanes) : 0;
    u8* first = address_of(row, column);
    with_element(row.element, [&](auto type) RJ_INLINE {
      write_whole(first, pairs,
                  [&](u64 i) RJ_INLINE { return narrow_pair<decltype(type)>(values(2 * i), values(2 * i + 1)); });
    });
#pragma nounroll
    for (int i = 2 * pairs; i * lanes < count; ++i) store_values(row, 0, column + i * lanes, width_, values(i));
  }

 private:
#ifdef RJ_X86
  static constexpr bool can_stream = true;
#else
  static constexpr bool can_stream = false;
#endif

  /// Two vectors of 16-bit results make one whole store.
  template <class Type>
  static RJ_FN auto narrow_pair(Floats first, Floats second) {
    using Pair = Vector<typename Type::Storage, 2 * lanes>;
#ifdef __AVX512BF16__
    if constexpr (Type::element == Element::bfloat16) {
      if (__builtin_ia32_kortestzhi(__builtin_ia32_fpclassps512_mask(first, subnormal_or_nan, 0xffff),
                                    __builtin_ia32_fpclassps512_mask(second, subnormal_or_nan, 0xffff))) [[likely]] {
        Pair pair;
        asm("vcvtne2ps2bf16 %1, %2, %0" : "=v"(pair) : "v"(first), "v"(second));
        return pair;
      }
    }
#endif
    return [&]<int... Index>(Indices<int, Index...>) RJ_INLINE -> Pair {
      return __builtin_shufflevector(narrow<Type>(first), narrow<Type>(second), Index...);
    }(IndicesTo<2 * lanes>{});
  }

  template <class Source>
  RJ_FN void write_whole(u8* first, int count, const Source& stored) const {
    using Stored = decltype(stored(0));
    const u64 address = reinterpret_cast<u64>(first);
    if (!streams_ || address % 16 != 0) {
#pragma nounroll
      for (i64 i = 0; i < count; ++i) store(first + i * sizeof(Stored), stored(i));
    } else if (address % vector_bytes == 0) {
#pragma nounroll
      for (i64 i = 0; i < count; ++i) stream_in<Words>(first + i * sizeof(Stored), stored(i));
    } else {
      // What malloc gives.
#pragma nounroll
      for (i64 i = 0; i < count; ++i) stream_in<Vector<u32, 4>>(first + i * sizeof(Stored), stored(i));
    }
  }

  template <class Part, class Stored>
  static RJ_FN void stream_in(u8* to, Stored stored) {
    RJ_UNROLL
    for (u64 at = 0; at < sizeof stored; at += sizeof(Part)) {
      stream(to + at, load<Part>(reinterpret_cast<const u8*>(&stored) + at));
    }
  }

  Stack to_;
  int width_;
  bool streams_;
};

}  // namespace rudajit::host
