// A scan along one axis. The order of its operations follows from the shape alone, never from the threads.
#pragma once

#include "host/arrays/chain.hpp"
#include "host/arrays/packs.hpp"
#include "host/strided.hpp"

namespace rudajit::host {

/// `Columns` is as in Packs. Without `Contiguous`, the elements of a run are gathered and scattered. Without `Vectors`,
/// a pack is one element, which spares a costly operator the extra steps of a scan within a pack.
template <class Type, class Op, int Columns, bool Contiguous, bool Vectors, bool Exclusive>
class Scan {
  static constexpr int lane_count =
      Vectors ? arrays::scan_lanes(vector_bytes, sizeof(arrays::Stored<Type>), sizeof(typename Type::Value), Columns)
              : 1;
  using P = Packs<Type, Op, lane_count, Columns>;
  using Pack = typename P::Pack;
  using Raw = typename P::Raw;
  using Positions = typename P::Positions;
  using Out = Writer<arrays::piece_bytes>;
  static constexpr int element_bytes = P::element_bytes;
  static constexpr int burst_packs = lesser<int>(64, arrays::piece_bytes / sizeof(Raw));
  static constexpr bool wide = Columns == 0;
  /// Packs that are scanned by turns.
  static constexpr int group = Contiguous && vector_bytes == 64 && !P::one_step ? 4 : 1;

 public:
  using Arguments = arrays::HostScanArguments;

  static void run(const Arguments& arguments, i64 task, void* /*scratch*/) {
    Out::Buffer buffer;
    Scan scan(arguments, buffer);
    if (arguments.chain.tiles > 0) {
      scan.run_chain();
    } else if (2 * Columns <= lane_count && !wide && Contiguous && arguments.row_elements > 0) {
      scan.template run_pieces<true>(task);
    } else {
      scan.template run_pieces<false>(task);
    }
  }

 private:
  struct Piece {
    const u8* in = nullptr;
    u8* out = nullptr;
    i64 steps = 0;
    i64 width = 0;
  };

  RJ_FN Scan(const Arguments& arguments, Out::Buffer& buffer)
      : arguments_(arguments),
        writer_(buffer, arguments.streams && (Contiguous || arguments.element.out == element_bytes)),
        initial_(arguments.start.has_initial ? P::filled(arguments.start.value<typename Type::Value>()) : nothing()),
        element_(arguments.element),
        ahead_(arguments.ahead),
        fetched_bytes_(arguments.fetched_bytes),
        has_initial_(arguments.start.has_initial) {}

  [[nodiscard]] RJ_FN i64 in_stride() const { return Contiguous ? element_bytes : element_.in; }
  [[nodiscard]] RJ_FN i64 out_stride() const { return Contiguous ? element_bytes : element_.out; }

  /// A carry that stands for no elements.
  static RJ_FN Pack nothing() {
    if constexpr (P::built_in) return P::identity();
    return Pack{};
  }

  [[nodiscard]] RJ_FN Piece piece_at(const Cursor& cursor) const {
    const bool counts_steps = wide && arguments_.width > 0;
    return {.in = arguments_.in + cursor.at.in,
            .out = arguments_.out + cursor.at.out,
            .steps = wide ? (counts_steps ? cursor.size() : arguments_.steps) : 1,
            .width = counts_steps ? arguments_.width : cursor.size()};
  }

  template <bool Packed>
  [[nodiscard]] RJ_FN Pack load_pack(const u8* from, int count, i64 room) const {
    if constexpr (Contiguous) {
      if (__builtin_constant_p(count) && count == lane_count) return P::template from_memory<Packed>(load<Raw>(from));
      return P::template from_memory<Packed>(load_first<Raw>(from, count * element_bytes, room * element_bytes));
    } else {
      return P::template from_memory<Packed>(load_strided<Raw, element_bytes>(from, in_stride(), count));
    }
  }

  template <bool Packed>
  RJ_FN void store_pack(u8* to, Pack pack, int count) const {
    const Raw raw = P::template to_memory<Packed>(pack);
    if (out_stride() != element_bytes) {
      store_strided<Raw, element_bytes>(to, out_stride(), raw, count);
    } else if (__builtin_constant_p(count) && count == lane_count) {
      store(to, raw);
    } else {
      store_first(to, raw, count * element_bytes);
    }
  }

  /// Calls `visit(packs as a Constant, first pack, first element, elements of each)` for up to burst_packs packs of a
  /// run, from pack `first` on, `Group` at a time where there are so many.
  template <int Group, class Visit>
  static RJ_FN void each_pack(i64 first, i64 width, int advance, const Visit& visit) {
    const i64 end = lesser(width, (first + burst_packs) * advance);
    i64 pack = first;
    i64 at = first * advance;
    RJ_LOOP
    for (; at + Group * advance <= end; at += Group * advance, pack += Group)
      visit(Constant<Group>{}, pack, at, advance);
    RJ_LOOP
    for (; Group > 1 && at + advance <= end; at += advance) visit(Constant<1>{}, pack++, at, advance);
    if (at < end) visit(Constant<1>{}, pack, at, static_cast<int>(end - at));
  }

  /// Scans a piece. `start(pack)` is the first carry, and counts if it `carries`. What is stored is
  /// `finish(results, step, pack, first element, elements)`. With `Packed`, a pack holds whole rows.
  template <bool Packed, class Start, class Finish>
  RJ_FN void scan_piece(const Piece& piece, Positions positions, int advance, bool carries, const Start& start,
                        const Finish& finish) {
    Pack carried[wide ? arrays::most_strip_bytes / sizeof(Pack) : 1];
    Pack carry = start(0);
    for (i64 step = 0; step < piece.steps; ++step) {
      const u8* in = piece.in + step * arguments_.step.in;
      u8* out = piece.out + step * arguments_.step.out;
      for (i64 first = 0; first * advance < piece.width; first += burst_packs) {
        const i64 begin = first * advance;
        u8* to = writer_.open(out + begin * out_stride());
        each_pack<Packed ? 1 : group>(
            first, piece.width, advance, [&](auto size, i64 pack, i64 at, int count) RJ_INLINE {
              const bool started = !Packed && (wide ? step : pack) > 0;
              if (wide || Packed) carry = started ? carried[pack] : start(pack);
              Pack packs[decltype(size)::value];
              RJ_UNROLL
              for (int i = 0; i < size; ++i) {
                packs[i] =
                    load_pack<Packed>(in + (at + i * advance) * in_stride(), count, piece.width - at - i * advance);
              }
              P::template next<Exclusive, Packed>(packs, carry, started || carries, positions);
              if (wide) carried[pack] = carry;
              RJ_UNROLL
              for (int i = 0; i < size; ++i, at += advance) {
                store_pack<Packed>(to + (at - begin) * out_stride(), finish(packs[i], step, pack + i, at, count),
                                   count);
              }
            });
        writer_.close(lesser<i64>(piece.width - begin, burst_packs * advance) * element_bytes);
      }
    }
  }

  RJ_FN void fetch_ahead(const u8* from) const {
    prefetch(from + ahead_, Contiguous ? P::advance * element_bytes : fetched_bytes_);
  }

  /// Pieces that do not depend on each other.
  template <bool Packed>
  RJ_FN void run_pieces(i64 task) {
    const Positions positions = Packed ? P::positions(arguments_.row_elements) : P::positions();
    const int advance = Packed ? lane_count / arguments_.row_elements * arguments_.row_elements : P::advance;
    const Share share(task, arguments_.tasks, arguments_.pieces.count);
    Cursor cursor(arguments_.pieces, share.first);
    const i64 in_step = arguments_.step.in;
    for (i64 left = share.count; left > 0; --left, cursor.advance()) {
      const Piece piece = piece_at(cursor);
      scan_piece<Packed>(
          piece, positions, advance, has_initial_, [&](i64 /*pack*/) RJ_INLINE { return initial_; },
          [&](Pack results, i64 step, i64 /*pack*/, i64 at, int /*count*/) RJ_INLINE {
            fetch_ahead(piece.in + step * in_step + at * in_stride());
            return results;
          });
    }
  }

  /// Tiles of long lines. While one is scanned from the cache, the next is read from memory and summed.
  RJ_FN void run_chain() {
    constexpr int most_packs = wide ? arrays::most_chained_step_bytes / sizeof(Pack) : 1;
    const arrays::Chain& chain = arguments_.chain;
    const i64 step_packs = wide ? chain.total_bytes / sizeof(Pack) : 1;
    const Positions positions = P::positions();
    const i64 in_step = arguments_.step.in;
    const auto starts_line = [&](i64 tile) RJ_INLINE { return tile % arguments_.tiles_a_line == 0; };
    Pack prefixes[most_packs];
    for (i64 i = 0; i < step_packs; ++i) prefixes[i] = initial_;

    const auto fold = [&](i64 tile, const u8* total) RJ_INLINE {
      const bool restarts = starts_line(tile + 1);
      const bool first = starts_line(tile) && !has_initial_;
      for (i64 i = 0; i < step_packs; ++i) {
        const auto sum = [&]() RJ_INLINE { return load<Pack>(total + i * sizeof(Pack)); };
        prefixes[i] = restarts ? initial_ : first ? sum() : P::combine(prefixes[i], sum());
      }
    };

    walk_chain(chain, fold, [&](i64 written_tile, i64 read_tile, u8* total) RJ_INLINE {
      // Nothing needs the total of a line's last tile, and all others are whole.
      const bool sums = read_tile != no_tile && !starts_line(read_tile + 1);
      const Piece read = sums ? piece_at(Cursor(arguments_.pieces, read_tile)) : Piece{};
      const Piece written = written_tile == no_tile ? Piece{} : piece_at(Cursor(arguments_.pieces, written_tile));
      Pack partial[most_packs];
      for (i64 i = 0; i < step_packs; ++i) partial[i] = nothing();
      const auto absorb = [&](i64 step, i64 pack, i64 at, int count) RJ_INLINE {
        const u8* from = read.in + step * in_step + at * in_stride();
        fetch_ahead(from);
        // The order of a pack's elements does not matter to its total, and f16 would pay for pairs.
        const Pack next =
            load_pack<same_type<Type, arrays::elements::float16>>(from, wide ? count : P::advance, read.width - at);
        Pack& sum = partial[wide ? pack : 0];
        sum = P::built_in || (wide ? step : pack) > 0 ? P::absorbed(sum, next) : next;
      };

      // A built-in operator adds the prefix last, so that a float's error does not grow with it.
      scan_piece<false>(
          written, positions, P::advance, has_initial_ || !starts_line(written_tile),
          [&](i64 pack) RJ_INLINE { return P::built_in ? nothing() : prefixes[wide ? pack : 0]; },
          [&](Pack results, i64 step, i64 pack, i64 at, int count) RJ_INLINE {
            if (sums) absorb(step, pack, at, count);
            return P::built_in ? P::combine(prefixes[wide ? pack : 0], results) : results;
          });
      if (!sums) return;
      for (i64 step = wide ? written.steps : 0; step < read.steps; ++step) {
        for (i64 first = wide ? 0 : divide_up(written.width, P::advance); first * P::advance < read.width;
             first += burst_packs) {
          each_pack<1>(first, read.width, P::advance,
                       [&](auto /*group*/, i64 pack, i64 at, int count) RJ_INLINE { absorb(step, pack, at, count); });
        }
      }
      for (i64 i = 0; i < step_packs; ++i) {
        Pack carry = nothing();
        Pack sums[1] = {partial[i]};
        P::template next<false, false>(sums, carry, false, positions);
        store(total + i * sizeof(Pack), carry);
      }
    });
  }

  const Arguments& arguments_;
  Out writer_;
  Pack initial_;
  arrays::Offsets<> element_;
  i64 ahead_;
  int fetched_bytes_;
  bool has_initial_;
};

}  // namespace rudajit::host
