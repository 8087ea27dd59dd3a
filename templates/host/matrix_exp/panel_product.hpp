// The product of two working matrices in PanelLayout, a register tile at a time.
#pragma once

#include "common/matrix_exp/exponentiate.hpp"
#include "host/matrix_exp/transfer.hpp"

namespace rudajit::expm {

/// Rows `first` to `end` of one panel.
struct Band {
  int panel;
  int first;
  int end;
};

/// `Order` is 0 where it is given at run time.
template <class Kind, int Order, int Vectors>
struct PanelProduct {
  using Float = typename Kind::Float;
  using Real = typename Transfer<Kind>::Real;
  static constexpr int parts = Kind::parts;
  static constexpr int panel_values = Vectors * Transfer<Kind>::lanes;
  static constexpr int panel_columns = panel_values / parts;
  static constexpr int most_rows = most_tile_rows(host::vector_registers, Vectors, parts);
  static constexpr int tile_rows = Order == 0 ? most_rows : divide_up(Order, divide_up(Order, most_rows));

  Real* to;
  const Real* left;
  const Real* right;
  Real* fed;
  Float feed;
  Product::Mode mode;
  int given_order;

  /// Returns the sum of squares, where the mode asks for it.
  __attribute__((noinline)) Float run(Band band, Lookahead<Kind>* lookahead) const {
    Real squares{};
    int row = band.first;
    RJ_LOOP
    for (; row + tile_rows <= band.end; row += tile_rows) {
      if (lookahead != nullptr) lookahead->step();
      squares += tile<tile_rows>(band.panel, row);
    }
    if constexpr (Order % tile_rows != 0) {
      if (row < band.end) squares += tile<Order % tile_rows>(band.panel, row);
    } else if constexpr (Order == 0) {
      static_for<4>([&](auto step) RJ_LAMBDA {
        constexpr int rows = 8 >> decltype(step)::value;
        if constexpr (rows < tile_rows) {
          if (row + rows > band.end) return;
          squares += tile<rows>(band.panel, row);
          row += rows;
        }
      });
    }
    return mode == Product::measures ? total(squares) : 0;
  }

  template <bool Largest = false, int Half = Transfer<Kind>::lanes / 2>
  static RJ_FN Float total(Real values) {
    values = combine<Largest>(values, host::shuffle(values, values, [](int j) { return j ^ Half; }));
    if constexpr (Half > 1) {
      return total<Largest, Half / 2>(values);
    } else {
      return values[0];
    }
  }

 private:
  /// Longer sums go in blocks, so that their rounding errors grow more slowly.
  static constexpr int longest_chain = 64;

  /// A complex row has one set of sums for the real parts of `a` and one for its imaginary parts. So the loop is that
  /// of a real product.
  template <int Rows>
  static RJ_FN void accumulate(Real* sums, const Float* a, const Real* b, int length) {
    const Float* const end = a + length * parts;
    RJ_LOOP
    do {
      Real b_row[Vectors];
      RJ_UNROLL
      for (Real& vector : b_row) vector = *b++;
      RJ_UNROLL
      for (int i = 0; i < Rows * parts; ++i) {
        const Real factor = host::splat(a[i / parts * panel_values + i % parts]);
        RJ_UNROLL
        for (int v = 0; v < Vectors; ++v) sums[i * Vectors + v] += factor * b_row[v];
      }
      a += parts;
    } while (a != end);
  }

  template <int Rows>
  [[nodiscard]] RJ_FN Real tile(i64 panel, int row) const {
    const int order = Order == 0 ? given_order : Order;
    constexpr int count = Rows * parts * Vectors;
    Real sums[count] = {};
    Real earlier[count];
    volatile Real* const stash = earlier;  // in memory, since the registers are full
    const auto add_earlier = [&]() RJ_LAMBDA {
      RJ_UNROLL
      for (int i = 0; i < count; ++i) sums[i] += stash[i];
    };

    // After a dominant term on the diagonal, the small ones would be rounded away, so the sum ends with it.
    const bool rotates = Order == 0 && (row + Rows - 1) / panel_columns >= panel && row / panel_columns <= panel;
    int k = rotates && row + Rows < order ? row + Rows : 0;
    bool stashed = false;
    RJ_LOOP
    for (int done = 0, chain = 0;;) {
      const int length = lesser(panel_columns - k % panel_columns, order - greater(k, done));
      const Float* const a =
          reinterpret_cast<const Float*>(left) + (i64{k / panel_columns} * order + row) * panel_values;
      accumulate<Rows>(sums, a + k % panel_columns * parts, right + (panel * order + k) * Vectors, length);
      done += length;
      if (done == order) break;
      k = k + length == order ? 0 : k + length;
      chain += length;
      if (Order != 0 || chain < longest_chain) continue;
      if (stashed) add_earlier();
      RJ_UNROLL
      for (int i = 0; i < count; ++i) {
        stash[i] = sums[i];
        sums[i] = Real{};
      }
      stashed = true;
      chain = 0;
    }
    if (stashed) add_earlier();

    Real entries[Rows * Vectors];
    RJ_UNROLL
    for (int i = 0; i < Rows * Vectors; ++i) {
      entries[i] = sums[i / Vectors * parts * Vectors + i % Vectors];
      if constexpr (parts == 2) {
        const Real imaginary = sums[(i / Vectors * parts + 1) * Vectors + i % Vectors];
        const Real signs = (Transfer<Kind>::lane_numbers() & 1) == 0 ? Math<Real>::all(-1) : Math<Real>::all(1);
        entries[i] += host::shuffle(imaginary, imaginary, [](int j) { return j ^ 1; }) * signs;
      }
    }
    return finish(entries, (panel * order + row) * Vectors);
  }

  template <int Count>
  [[nodiscard]] RJ_FN Real finish(Real (&entries)[Count], i64 offset) const {
    Real* const target = to + offset;
    Real* const fed_target = fed + offset;
    const Product::Mode how = mode;
    const Float weight = feed;
    if (how >= Product::adds) {
      RJ_UNROLL
      for (int i = 0; i < Count; ++i) entries[i] += target[i];
    }
    RJ_UNROLL
    for (int i = 0; i < Count; ++i) target[i] = entries[i];
    if (how == Product::feeds) {
      RJ_UNROLL
      for (int i = 0; i < Count; ++i) fed_target[i] += entries[i] * weight;
    }
    if (how != Product::measures) return Real{};
    Squares<Real> squares;
    RJ_UNROLL
    for (int i = 0; i < Count; ++i) squares.add(i, entries[i]);
    return squares.total();
  }
};

}  // namespace rudajit::expm
