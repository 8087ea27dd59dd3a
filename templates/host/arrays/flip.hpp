// A flip is a copy with some strides negated.
#pragma once

#include "host/arrays/moves.hpp"

namespace rudajit::host {

/// Runs ahead of a copy. Within blocks that a core's cache holds, it goes through the input in one direction however
/// the copy jumps about, since memory is quickest when the hardware sees the stream too.
class Prefetcher {
 public:
  RJ_FN Prefetcher(const arrays::Pieces& pieces, const u8* low, i64 first)
      : pieces_(pieces), start_(low), cursor_(pieces_, first + straighten()) {}

  RJ_FN void advance() {
    const u8* line = start_ + cursor_.at.in;
    RJ_LOOP
    for (int left = pieces_.size; left > 0; left -= line_bytes, line += step_) __builtin_prefetch(line);
    cursor_.advance();
  }

 private:
  /// Returns how many pieces to be ahead.
  RJ_FN i64 straighten() {
    constexpr i64 most_block_bytes = 128 << 10;
    constexpr i64 lead_bytes = 4096;
    arrays::Axis* axes = pieces_.axes.axis;
    int inner = 0;
    i64 block = 1;
    for (; inner < pieces_.axes.rank - 1 && block * axes[inner].size.value * pieces_.size <= most_block_bytes;
         ++inner) {
      block *= axes[inner].size.value;
    }
    const bool backwards = axes[inner].in < 0;
    i64 mirrored = 0;
    for (int i = 0, pieces = 1; i < inner; ++i) {
      pieces *= axes[i].size.value;
      if ((axes[i].in < 0) == backwards) continue;
      start_ += (axes[i].size.value - 1) * axes[i].in;
      axes[i].in = -axes[i].in;
      mirrored = pieces;
    }
    step_ = backwards ? -line_bytes : line_bytes;
    if (backwards) start_ += pieces_.size - 1;
    return mirrored + 1 + lead_bytes / greater<i64>(pieces_.size, line_bytes);
  }

  arrays::Pieces pieces_;
  const u8* start_;
  int step_;
  Cursor cursor_;
};

/// For rows that are contiguous on both sides. A row is a run of cells, forwards or backwards. A cell is the innermost
/// axes, as many as fit a vector, so one permute of bytes serves every element size and every short axis.
template <bool Permutes>
struct FlipRows {
  using Arguments = arrays::FlipRowsArguments;
#ifdef __AVX512VBMI__
  static constexpr int width = 64;
#else
  static constexpr int width = 16;
#endif
  using Window = Vector<u8, width>;

  static RJ_FN Window permute(Window bytes, Window table) {
#ifdef __AVX512VBMI__
    return as<Window>(__builtin_ia32_permvarqi512(as<Chars>(bytes), as<Chars>(table)));
#elif defined(__SSSE3__)
    return as<Window>(__builtin_ia32_pshufb128(as<Vector<char, width> >(bytes), as<Vector<char, width> >(table)));
#elif defined(__aarch64__)
    asm("tbl %0.16b, {%0.16b}, %1.16b" : "+w"(bytes) : "w"(table));
    return bytes;
#else
    return __builtin_shufflevector(bytes, table);
#endif
  }

  struct Mover {
    Window table;
    int advance;
    bool reversed;
    int row_step;

    RJ_FN void move(u8* to, const u8* from, int bytes) const {
      if (row_step == 0) return move_row(to, from, bytes);
      const int row_bytes = greater(row_step, -row_step);
      if (row_step < 0) from += bytes - row_bytes;
      for (int at = 0; at < bytes; at += row_bytes, from += row_step) move_row(to + at, from, row_bytes);
    }

    /// What a store leaves past its whole cells, the next one covers.
    RJ_FN void move_row(u8* to, const u8* from, int bytes) const {
      if constexpr (!Permutes) return copy_bytes(to, from, bytes);
      const int step = reversed ? -advance : advance;
      int source = reversed ? bytes - width : 0;
      int at = 0;
      for (; at + width <= bytes; at += advance, source += step) {
        store(to + at, permute(load<Window>(from + source), table));
      }
      if (at == bytes) return;
      // The last window is moved to lie within the row.
      const int inside = reversed ? 0 : greater(0, bytes - width);
      const Window last = load_first<Window>(from + inside, lesser(bytes, width), bytes);
      store_first(to + at, permute(last, table + static_cast<u8>(source - inside)), bytes - at);
    }
  };

  static void run(const Arguments& arguments, i64 task, void* /*scratch*/) {
    const arrays::Ends ends = arguments.ends;
    const Mover mover{load<Window>(arguments.table), arguments.advance, arguments.reversed, arguments.row_step};
    const bool descends = mover.row_step == 0 ? mover.reversed : mover.row_step < 0;
    const Share share(task, arguments.tasks, arguments.pieces.count);
    Cursor piece(arguments.pieces, share.first);
    Prefetcher prefetcher(arguments.pieces, ends.in - (descends ? arguments.pieces.size : 0), share.first);
    Writer<arrays::piece_bytes>::Buffer buffer;
    Writer<arrays::piece_bytes> writer(buffer, arguments.streams);
    const bool prefetches = arguments.prefetches;

    for (i64 left = share.count; left > 0; --left, piece.advance()) {
      if (prefetches) prefetcher.advance();
      const int bytes = piece.size();
      u8* from = ends.in + piece.at.in - (descends ? bytes : 0);
      u8* to = ends.out + piece.at.out;
      if (ends.swaps) [[unlikely]] {
        mover.move(buffer.bytes, from, bytes);
        if (from != to) mover.move(from, to, bytes);
        copy_bytes(to, buffer.bytes, bytes);
      } else {
        mover.move(writer.open(to), from, bytes);
        writer.close(bytes);
      }
    }
  }
};

/// For any strides, an element at a time.
template <int ElementBytes>
struct FlipBlocks {
  using Arguments = arrays::BlocksArguments;

  struct Element {
    u8 bytes[ElementBytes];
  };

  static void run(const Arguments& arguments, i64 task, void* /*scratch*/) {
    const arrays::Axis fast = arguments.inner[0];
    const arrays::Axis slow = arguments.inner[1];
    const bool swaps = arguments.ends.swaps;
    const Share share(task, arguments.tasks, arguments.blocks);
    for (i64 block = share.first; block < share.first + share.count; ++block) {
      const arrays::BlockPlace place(arguments, static_cast<u64>(block));
      for (int row = 0; row < place.rows; ++row) {
        for (int i = 0; i < place.columns; ++i) {
          u8* from = place.in + row * slow.in + i * fast.in;
          u8* to = place.out + row * slow.out + i * fast.out;
          const auto element = load<Element>(from);
          if (swaps) store(from, load<Element>(to));
          store(to, element);
        }
      }
    }
  }
};

}  // namespace rudajit::host
