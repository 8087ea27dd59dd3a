// A strided copy whose input runs along another axis than its output.
//
// Memory takes scattered pairs of lines as quickly as a stream, if they are written whole, but reads need long
// stretches. So a band of the input's rows is read from end to end, and gives two lines to each row of the output.
#pragma once

#include "host/arrays/moves.hpp"
#include "host/strided.hpp"

namespace rudajit::host {

/// A block's columns are neighbours in the output, and its rows in the input. A tile is `Side` rows of a band.
template <int ElementBytes, int Side>
class FlipSquares {
  static constexpr int padded = arrays::power_of_two_from(ElementBytes);
  using S = Square<padded, Side>;
  using Row = typename S::Row;
  static constexpr int width = sizeof(Row);
  static constexpr int side_bytes = Side * ElementBytes;
  static constexpr int band = arrays::band_columns(ElementBytes, Side, vector_bytes);
  static constexpr int band_bytes = band * ElementBytes;
  static constexpr int squares = band / Side;
  static constexpr int parts = squares * S::parts;
  static constexpr int no_end = 1 << 30;
  using Turned = Row[S::part_rows][parts];

 public:
  using Arguments = arrays::FlipSquaresArguments;

  static void run(const Arguments& arguments, i64 task, void* scratch) {
    FlipSquares mover(arguments);
    const Share share(task, arguments.tasks, arguments.blocks);
    Turned turned[2];
    Tile waiting{};
    int side = 0;
    for (i64 block = share.first; block < share.first + share.count; ++block) {
      const arrays::BlockPlace place(arguments, static_cast<u64>(block));
      for (int column = 0; column < place.columns; column += band) {
        const u8* in = place.in + column * mover.in_stride_;
        mover.aim(in + arguments.ahead.in, arguments.fetches_rows ? place.rows * ElementBytes : no_end);
        for (int row = 0; row < place.rows; row += Side, side ^= 1) {
          const Tile tile{.in = in + row * ElementBytes,
                          .out = place.out + row * mover.out_stride_ + column * ElementBytes,
                          .leftovers = static_cast<u8*>(scratch) + row * line_bytes,
                          .rows = place.rows - row,
                          .columns = place.columns - column,
                          .starts = column == 0};
          mover.step(tile, turned[side], waiting, turned[side ^ 1]);
          waiting = tile;
        }
      }
    }
    for (int j = 0; j < S::part_rows; ++j) mover.write(waiting, turned[side ^ 1], j);
    if (mover.streams_) finish_streaming();
  }

 private:
  struct Tile {
    const u8* in;
    u8* out;
    u8* leftovers;  ///< for each row, the last 64 bytes of the band before, some of which wait for their line to fill
    int rows;       ///< from here to the block's end
    int columns;    ///< the same
    bool starts;
  };

  RJ_FN explicit FlipSquares(const Arguments& arguments)
      : in_stride_(arguments.inner[0].in),
        out_stride_(arguments.inner[1].out),
        out_ahead_(arguments.ahead.out),
        streams_(width == vector_bytes && arguments.streams) {}

  RJ_FN void aim(const u8* next_band, int row_bytes) {
    ahead_ = next_band;
    ahead_bytes_ = row_bytes;
    fetched_ = 0;
  }

  /// As much of the next band as a part holds, in the order of memory.
  RJ_FN void fetch_ahead() {
    constexpr int bytes = round_up(S::part_rows * side_bytes, line_bytes);
    RJ_UNROLL
    for (int at = 0; at < bytes; at += line_bytes) __builtin_prefetch(ahead_ + fetched_ + at, 0, 2);
    fetched_ += bytes;
    if (fetched_ < ahead_bytes_) return;
    __builtin_prefetch(ahead_ + ahead_bytes_ - 1, 0, 2);
    aim(ahead_ + in_stride_, ahead_bytes_);
  }

  /// Reads one tile and writes another, by turns, so that memory is busy in both directions.
  RJ_FN void step(const Tile& read_tile, Turned& read_into, const Tile& written_tile, const Turned& written_from) {
    constexpr int turns = greater(parts, S::part_rows);
    RJ_LOOP
    for (int turn = 0; turn < turns; ++turn) {
      if (turn % (turns / parts) == 0) read(read_tile, read_into, turn / (turns / parts));
      if (turn % (turns / S::part_rows) == 0) write(written_tile, written_from, turn / (turns / S::part_rows));
    }
  }

  RJ_FN void read(const Tile& tile, Turned& turned, int part) {
    const int columns = tile.columns - part * S::part_rows;
    if (columns <= 0) return;
    const u8* from = tile.in + part * S::part_rows * in_stride_;
    const int room = tile.rows * ElementBytes;
    Row rows[S::part_rows];
    if (columns >= S::part_rows && room >= width) [[likely]] {
      RJ_UNROLL
      for (Row& row : rows) {
        row = load<Row>(from);
        __builtin_prefetch(from + 2 * line_bytes);
        from += in_stride_;
        asm("" : "+r"(from));  // or the compiler keeps an offset for each row, in memory
      }
    } else {
      Row edge[S::part_rows];
      RJ_LOOP
      for (int i = 0; i < S::part_rows; ++i) {
        edge[i] = load_first<Row>(from + lesser(i, columns - 1) * in_stride_, lesser(room, side_bytes), room);
      }
      __builtin_memcpy(rows, edge, sizeof rows);
    }
    fetch_ahead();
    RJ_UNROLL
    for (Row& row : rows) row = with_padding(row);
    S::turn(rows);
    RJ_UNROLL
    for (int j = 0; j < S::part_rows; ++j) turned[j][part] = rows[j];
  }

  /// The rows that are j-th in each part.
  RJ_FN void write(const Tile& tile, const Turned& turned, int j) const {
    Row exchanged[squares][S::parts];
    __builtin_memcpy(exchanged, turned[j], sizeof exchanged);
    RJ_UNROLL
    for (auto& square : exchanged) S::exchange(square);
    RJ_UNROLL
    for (int part = 0; part < S::parts; ++part) {
      const int row = part * S::part_rows + j;
      if (row >= tile.rows) return;
      Row values[squares];
      RJ_UNROLL
      for (int i = 0; i < squares; ++i) values[i] = without_padding(exchanged[i][part]);
      u8* to = tile.out + row * out_stride_;
      if (streams_) {
        stream_row(tile, to, tile.leftovers + row * line_bytes, values);
      } else {
        for (int at = 0; at < band_bytes; at += line_bytes) __builtin_prefetch(to + out_ahead_ + at, 1);
        store_row(to, tile.columns * ElementBytes, values);
      }
    }
  }

  /// What a store leaves past its elements, the next one covers.
  static RJ_FN void store_row(u8* to, int room, const Row (&values)[squares]) {
    RJ_UNROLL
    for (int i = 0; i < squares; ++i, to += side_bytes, room -= side_bytes) {
      if (room >= width) [[likely]] {
        store(to, values[i]);
      } else if (room > 0) {
        store_first(to, values[i], room);
      }
    }
  }

  static RJ_FN void stream_row(const Tile& tile, u8* to, u8* leftover, const Row (&values)[squares]) {
    const int lead = static_cast<int>(reinterpret_cast<u64>(to) % line_bytes);
    const bool inner = !tile.starts && tile.columns > band;
#ifdef __AVX512VBMI__
    if constexpr (side_bytes == line_bytes) {
      if (inner) [[likely]] {
        const Chars places = byte_numbers() + static_cast<char>(line_bytes - lead);
        auto before = load<Chars>(leftover);
        RJ_UNROLL
        for (int i = 0; i < squares; before = as<Chars>(values[i++])) {
          stream(to - lead + i * line_bytes, __builtin_ia32_vpermi2varqi512(before, places, as<Chars>(values[i])));
        }
        return store(leftover, before);
      }
    }
#endif
    u8 staged[line_bytes + band_bytes + width];
    __builtin_memcpy(staged, leftover, line_bytes);
    store_row(staged + line_bytes, band_bytes + width, values);
    const u8* from = staged + line_bytes - lead;
    const int end = tile.columns > band ? (lead + band_bytes) & -line_bytes : lead + tile.columns * ElementBytes;
    if (inner) [[likely]] {
      stream_lines(to - lead, from, 0, end);
    } else {
      stream_bytes(to - lead, from, tile.starts ? lead : 0, end);
    }
    __builtin_memcpy(leftover, staged + band_bytes, line_bytes);
  }

  static RJ_FN Row with_padding(Row row) {
    if constexpr (padded == ElementBytes) return row;
    return opaque(shuffle(row, row, [](int i) { return i / padded * ElementBytes + i % padded; }));
  }

  static RJ_FN Row without_padding(Row row) {
    if constexpr (padded == ElementBytes) return row;
    return shuffle(row, row, [](int i) { return i < side_bytes ? i / ElementBytes * padded + i % ElementBytes : -1; });
  }

  i64 in_stride_;
  i64 out_stride_;
  i64 out_ahead_;
  bool streams_;
  const u8* ahead_ = nullptr;
  int ahead_bytes_ = 0;
  int fetched_ = 0;
};

}  // namespace rudajit::host
