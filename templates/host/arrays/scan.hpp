// A scan along one axis. The order of its operations follows from the shape alone, never from the threads.
#pragma once

#include "host/arrays/chain.hpp"
#include "host/arrays/packs.hpp"

namespace rudajit::host {

/// `Columns` is as in Packs. Without `Contiguous`, the elements of a run are gathered and scattered. Without `Vectors`,
/// a pack is one element, which spares a costly operator the extra steps of a scan within a pack.
template <class Type, class Op, int Columns, bool Contiguous, bool Vectors, bool Exclusive>
class Scan {
  static constexpr int lane_count =
      Vectors ? arrays::scan_lanes(vector_bytes, sizeof(arrays::Stored<Type>), sizeof(typename Type::Value)) : 1;
  using P = Packs<Type, Op, lane_count, Columns>;
  using Pack = typename P::Pack;
  using Raw = typename P::Raw;
  using Positions = typename P::Positions;
  using Out = Writer<arrays::piece_bytes>;
  static constexpr int element_bytes = P::element_bytes;
  static constexpr int burst_packs = lesser<int>(64, arrays::piece_bytes / sizeof(Raw));
  static constexpr bool wide = Columns == 0;

 public:
  using Arguments = arrays::HostScanArguments;

  static void run(const Arguments& arguments, i64 task, void* /*scratch*/) {
    Out::Buffer buffer;
    Scan scan(arguments, buffer);
    if (arguments.chain.tiles > 0) {
      scan.run_chain(reinterpret_cast<Pack*>(arguments.held + task * arguments.held_bytes));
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
        writer_(buffer, Contiguous && arguments.streams),
        initial_(arguments.start.has_initial ? P::filled(arguments.start.value<typename Type::Value>()) : nothing()),
        in_stride_(Contiguous ? element_bytes : arguments.element.in),
        out_stride_(Contiguous ? element_bytes : arguments.element.out),
        ahead_(arguments.ahead),
        has_initial_(arguments.start.has_initial) {}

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
    __builtin_prefetch(from + ahead_);
    if constexpr (Contiguous) {
      if (__builtin_constant_p(count) && count == lane_count) return P::template from_memory<Packed>(load<Raw>(from));
      return P::template from_memory<Packed>(load_first<Raw>(from, count * element_bytes, room * element_bytes));
    } else {
      return P::template from_memory<Packed>(P::template generate<Raw>([&](int i) RJ_INLINE {
        const u8* element = from + lesser(i / P::parts, count - 1) * in_stride_;
        return load<arrays::Stored<Type>>(element).part[i % P::parts];
      }));
    }
  }

  template <bool Packed>
  RJ_FN void store_pack(u8* to, Pack pack, int count) const {
    const Raw raw = P::template to_memory<Packed>(pack);
    if constexpr (!Contiguous) {
      const auto* elements = reinterpret_cast<const u8*>(&raw);
      for (int i = 0; i < count; ++i)
        __builtin_memcpy(to + i * out_stride_, elements + i * element_bytes, element_bytes);
    } else if (__builtin_constant_p(count) && count == lane_count) {
      store(to, raw);
    } else {
      store_first(to, raw, count * element_bytes);
    }
  }

  /// Calls `visit(pack, first element, elements)` for up to burst_packs packs of a run, from pack `first` on.
  template <class Visit>
  static RJ_FN void each_pack(i64 first, i64 width, int advance, const Visit& visit) {
    const i64 end = lesser(width, (first + burst_packs) * advance);
    i64 pack = first;
    i64 at = first * advance;
    RJ_LOOP
    for (; at + advance <= end; at += advance) visit(pack++, at, advance);
    if (at < end) visit(pack, at, static_cast<int>(end - at));
  }

  /// The same, storing what `visit` gives.
  template <bool Packed, class Visit>
  RJ_FN void write_packs(u8* run, i64 first, i64 width, int advance, const Visit& visit) {
    const i64 start = first * advance;
    u8* to = writer_.open(run + start * out_stride_);
    each_pack(first, width, advance, [&](i64 pack, i64 at, int count) RJ_INLINE {
      store_pack<Packed>(to + (at - start) * out_stride_, visit(pack, at, count), count);
    });
    writer_.close(lesser<i64>(width - start, burst_packs * advance) * element_bytes);
  }

  /// Pieces that do not depend on each other. With `Packed`, a pack holds whole rows.
  template <bool Packed>
  RJ_FN void run_pieces(i64 task) {
    Pack carries[wide ? arrays::most_strip_bytes / sizeof(Pack) : 1];
    const Positions positions = Packed ? P::positions(arguments_.row_elements) : P::positions();
    const int advance = Packed ? lane_count / arguments_.row_elements * arguments_.row_elements : P::advance;
    const Share share(task, arguments_.tasks, arguments_.pieces.count);
    Cursor cursor(arguments_.pieces, share.first);
    for (i64 left = share.count; left > 0; --left, cursor.advance()) {
      const Piece piece = piece_at(cursor);
      Pack carry = initial_;
      for (i64 step = 0; step < piece.steps; ++step) {
        const u8* in = piece.in + step * arguments_.step.in;
        u8* out = piece.out + step * arguments_.step.out;
        for (i64 first = 0; first * advance < piece.width; first += burst_packs) {
          write_packs<Packed>(out, first, piece.width, advance, [&](i64 pack, i64 at, int count) RJ_INLINE {
            const bool started = !Packed && (wide ? step : pack) > 0;
            if (wide || Packed) carry = started ? carries[pack] : initial_;
            const Pack loaded = load_pack<Packed>(in + at * in_stride_, count, piece.width - at);
            const Pack result = P::template next<Exclusive, Packed>(loaded, carry, started || has_initial_, positions);
            if (wide) carries[pack] = carry;
            return result;
          });
        }
      }
    }
  }

  /// Tiles of long lines. Each is scanned by itself into `held`, and gets the sum of those before it on its way out.
  RJ_FN void run_chain(Pack* scratch) {
    const arrays::Chain& chain = arguments_.chain;
    const i64 step_packs = wide ? chain.total_bytes / sizeof(Pack) : 1;
    Pack* prefixes = scratch;
    Pack* held = scratch + step_packs;
    const Positions positions = P::positions();
    const auto starts_line = [&](i64 tile) RJ_INLINE { return tile % arguments_.tiles_a_line == 0; };
    const auto tile_at = [&](i64 tile) RJ_INLINE {
      return tile == no_tile ? Piece{} : piece_at(Cursor(arguments_.pieces, tile));
    };

    const auto fold = [&](i64 tile, const u8* total) RJ_INLINE {
      const bool first = starts_line(tile);
      for (i64 i = 0; i < step_packs; ++i) {
        const Pack pack = load<Pack>(total + i * sizeof(Pack));
        prefixes[i] = first ? pack : P::combine(prefixes[i], pack);
      }
    };

    walk_chain(chain, fold, [&](i64 written_tile, i64 read_tile, u8* total) RJ_INLINE {
      const Piece written = tile_at(written_tile);
      const Piece read = tile_at(read_tile);
      const bool has_prefix = !starts_line(written_tile);
      const bool takes_initial = has_initial_ && starts_line(read_tile);
      auto* carries = reinterpret_cast<Pack*>(total);
      const Pack first_carry = takes_initial ? initial_ : nothing();
      Pack carry = first_carry;
      Pack prefix = prefixes[0];
      for (i64 step = 0; step < greater(written.steps, read.steps); ++step) {
        Pack* own = held + step * step_packs;
        const i64 written_width = step < written.steps ? written.width : 0;
        const i64 read_width = step < read.steps ? read.width : 0;
        for (i64 first = 0; first * P::advance < greater(written_width, read_width); first += burst_packs) {
          if (first * P::advance < written_width) {
            u8* out = written.out + step * arguments_.step.out;
            write_packs<false>(
                out, first, written_width, P::advance, [&](i64 pack, i64 /*at*/, int /*count*/) RJ_INLINE {
                  if (!has_prefix) return own[pack];
                  if (wide) prefix = prefixes[pack];
                  const Pack result = P::combine(prefix, own[pack]);
                  return Exclusive && (wide ? step : pack) == 0 ? P::first_step_from(prefix, result, positions)
                                                                : result;
                });
          }
          const u8* in = read.in + step * arguments_.step.in;
          each_pack(first, read_width, P::advance, [&](i64 pack, i64 at, int count) RJ_INLINE {
            const bool started = (wide ? step : pack) > 0;
            if (wide) carry = started ? carries[pack] : first_carry;
            own[pack] =
                P::template next<Exclusive, false>(load_pack<false>(in + at * in_stride_, count, read_width - at),
                                                   carry, started || takes_initial, positions);
            if (wide) carries[pack] = carry;
          });
        }
      }
      if (!wide && total != nullptr) *carries = carry;
    });
  }

  const Arguments& arguments_;
  Out writer_;
  Pack initial_;
  i64 in_stride_;
  i64 out_stride_;
  i64 ahead_;
  bool has_initial_;
};

}  // namespace rudajit::host
