// How a GPU stores weights. Planning includes this too.
//
// A matrix is a list of tiles of 16 rows, and a tile is a list of steps of 128 columns, with zeros past the edges.
// One warp reads a step. Lane 4g + t owns a span of 32 columns, 32t onwards, in each of rows 2g and 2g + 1. A sum
// does not care in which order columns come, so those can be just the lane's share of a tensor-core operand; and as a
// lane owns whole groups and whole codebook entries, no two lanes decode the same one.
//
// A step holds each lane's record, then the float scales. A record is a string of bits:
//   words of row 2g, words of row 2g + 1, small fields of row 2g, small fields of row 2g + 1.
// Records are cut into the widest pieces that fit (16, 8, 4, 2 and 1 bytes), and the 32 lanes' pieces lie side by
// side, so that every load is coalesced.
#pragma once

#include "common/layout.hpp"
#include "cuda/words.hpp"

namespace rudajit::cuda {

inline constexpr int tile_rows = 16;
inline constexpr int step_columns = 128;
inline constexpr int span_values = 32;

/// The column, within the step, of a lane's value j. Each span has its four octets in an order of its own, so that
/// lanes which read plain rows of activations together use different banks of shared memory.
RJ_FN constexpr int column_of(int span, int j) { return span * span_values + (j ^ 8 * span); }

/// Base 3 keeps 60 of a lane's 64 trits in three words, five to a byte, and the last four in one more byte.
inline constexpr int trit_words = 3;

/// An entry of pair_table.cuh, in as many copies as cover all banks.
inline constexpr int pair_entry_bytes = 4 * warp_size;

struct StepLayout {
  RJ_FN constexpr explicit StepLayout(const Layout& format) {
    if (format.family == Family::floats) {
      row_words = format.code_bits;
    } else {
      lay_out_fields(format);
      scales_per_span = greater(span_values / format.scale_span, 1);
      spans_per_scale = lesser(greater(format.scale_span / span_values, 1), 4);
      scale_entry_bytes = 2 * scales_per_span * (format.minimum_sign != 0 ? 2 : 1) * bits_of(format.encoding) / 8;
    }
    small_start = format.family == Family::base3 ? 32 * trit_words + 8 : 64 * row_words;
    record_bytes = divide_up(small_start + 2 * small_bits, 8);
    scales_start = warp_size * record_bytes;
    bytes = scales_start + warp_size / spans_per_scale * scale_entry_bytes;
  }

  /// Where byte `index` of a lane's record lies in the step.
  [[nodiscard]] RJ_FN constexpr int record_offset(int lane, int index) const {
    int piece = 16;
    while (index / piece == record_bytes / piece) piece /= 2;
    return index / piece * piece * warp_size + lane * piece + index % piece;
  }

  /// Where a lane's entry lies: for each of its two rows, the scales and then the minimum.
  [[nodiscard]] RJ_FN constexpr int scale_offset(int lane) const {
    return scales_start + lane / spans_per_scale * scale_entry_bytes;
  }

  /// The byte of a plane's word that holds a quad's value i, and the other way round.
  [[nodiscard]] RJ_FN constexpr int byte_of(int i) const { return narrow ? i % 2 * 2 + i / 2 : i; }
  /// Likewise a quad's place in the high plane.
  [[nodiscard]] RJ_FN constexpr int high_place_of(int quad) const {
    return narrow ? quad % 2 + 2 * byte_of(quad / 2) : quad;
  }

  /// Affine codes are split into a low and a high plane, each of 1, 2, 4 or 8 bits and as many words. Byte i of a
  /// plane's word holds that plane of values i, i + 4, i + 8 and so on, so a shift and a mask give four values.
  /// A table's word holds 8 nibbles. A grid has one word of signs: that of entry n's value i is bit i * entries + n.
  int row_words = 0;
  int low_bits = 0;
  /// Several such codes fit a mantissa. Neighbours then lie 16 bits apart, so that one mask gives a pair of floats.
  bool narrow = false;

  // A row's small fields, in this order.
  int entries = 0;
  int flips = 0;  ///< of a grid that flips 8 or more values together
  int groups = 1;
  int flips_start = 0;
  int subscales_start = 0;
  int subminima_start = 0;
  int small_bits = 0;

  int small_start = 0;
  int record_bytes = 0;
  int scales_per_span = 0;
  int spans_per_scale = 1;
  int scale_entry_bytes = 0;
  int scales_start = 0;
  int bytes = 0;
  int codebook_bytes = 0;
  int pair_table_bytes = 0;  ///< 0 for a format that has none

 private:
  RJ_FN constexpr void lay_out_fields(const Layout& format) {
    if (format.family == Family::grid) {
      entries = span_values / format.entry_values;
      flips = format.flip_span == 1 ? 0 : span_values / format.flip_span;
      row_words = format.flip_span == 1 ? 1 : 0;
      codebook_bytes = 4 << format.entry_bits;
    } else if (format.family != Family::base3) {
      row_words = format.code_bits;
      for (low_bits = 8; low_bits > format.code_bits;) low_bits /= 2;
    }
    narrow = format.family == Family::affine && format.code_bits + format.code_step <= 4;
    if (format.family == Family::table) pair_table_bytes = 256 * pair_entry_bytes;
    if (entries != 0 && flips == 0 && format.entry_bits <= 9) pair_table_bytes = pair_entry_bytes << format.entry_bits;
    groups = greater(span_values / format.group, 1);
    flips_start = entries * format.entry_bits;
    subscales_start = flips_start + flips;
    subminima_start = subscales_start + groups * format.subscale_bits;
    small_bits = subminima_start + groups * format.subminimum_bits;
  }
};

/// A table's code as stored. Its lowest bit picks the half of the table, which lookup_16() needs of wide levels.
RJ_FN constexpr u32 stored_table_code(u32 code) { return code >> 1 | (code & 1) << 3; }

}  // namespace rudajit::cuda
