// Vectors of elements that do not follow each other in memory: evenly apart, or down the columns of a square.
#pragma once

#include "host/partial.hpp"

namespace rudajit::host {

/// The widest integer that elements of this size are made of.
template <int ElementBytes>
using LaneOf = Choose<ElementBytes >= 8, u64, Choose<ElementBytes == 4, u32, Choose<ElementBytes == 2, u16, u8>>>;

/// Every `Step`-th element from `from` on, by whole loads and shuffles. It reads nothing beyond the outermost two.
template <class V, int Step, int ElementBytes = sizeof(V{}[0])>
RJ_FN V load_stepped(const void* from) {
  using Lane = LaneOf<ElementBytes>;
  constexpr int width = sizeof(V) / sizeof(Lane);
  constexpr int each = ElementBytes / sizeof(Lane);
  using Raw = Vector<Lane, width>;
  constexpr int loads = greater(Step, -Step);
  constexpr int reach = (width - each) * loads;
  constexpr int lowest = Step < 0 ? -reach : 0;
  Raw all{};
  static_for<loads>([&](auto part) RJ_INLINE {
    constexpr int first = lowest + lesser(decltype(part)::value * width, reach + each - width);
    all = shuffle(all, load<Raw>(static_cast<const u8*>(from) + first * int{sizeof(Lane)}), [](int i) {
      const int source = i / each * each * Step + i % each - first;
      return source >= 0 && source < width ? width + source : i;
    });
  });
  return as<V>(all);
}

/// `count` elements, at least one, that lie `stride` bytes apart. The rest is zeros, or the last again.
template <class V, int ElementBytes = sizeof(V{}[0])>
RJ_FN V load_strided(const void* from, i64 stride, int count = sizeof(V) / ElementBytes) {
  constexpr int elements = sizeof(V) / ElementBytes;
  const bool whole = count >= elements;
  if (stride == ElementBytes && elements > 1) {
    return load_first<V>(static_cast<const u8*>(from), lesser(count, elements) * ElementBytes,
                         whole ? i64{sizeof(V)} : 0);
  }
  if constexpr (elements >= 8) {
    if (whole && stride == 2 * ElementBytes) return load_stepped<V, 2, ElementBytes>(from);
    if (whole && stride == 3 * ElementBytes) return load_stepped<V, 3, ElementBytes>(from);
    if (whole && stride == 4 * ElementBytes) return load_stepped<V, 4, ElementBytes>(from);
    if (whole && stride == -ElementBytes) return load_stepped<V, -1, ElementBytes>(from);
  }
  using Lane = LaneOf<ElementBytes>;
  constexpr int parts = ElementBytes / sizeof(Lane);
  Vector<Lane, elements * parts> all;
  const auto* at = static_cast<const u8*>(from);
  RJ_UNROLL
  for (int i = 0; i < elements; ++i) {
    RJ_UNROLL
    for (int part = 0; part < parts; ++part) all[i * parts + part] = load<Lane>(at + part * sizeof(Lane));
    at += i + 1 < count ? stride : 0;
  }
  return as<V>(all);
}

/// Writes nothing between the elements.
template <class V, int ElementBytes = sizeof(V{}[0])>
RJ_FN void store_strided(void* to, i64 stride, V values, int count = sizeof(V) / ElementBytes) {
  const int bytes = greater(0, lesser<int>(count * ElementBytes, sizeof(V)));
  if (stride == ElementBytes && sizeof(V) > ElementBytes) return store_first(static_cast<u8*>(to), values, bytes);
  const auto* elements = reinterpret_cast<const u8*>(&values);
  const auto put = [&](i64 i) RJ_INLINE {
    __builtin_memcpy(static_cast<u8*>(to) + i * stride, elements + i * ElementBytes, ElementBytes);
  };
  if (bytes == sizeof(V)) {
#pragma unroll 16
    for (u64 i = 0; i < sizeof(V) / ElementBytes; ++i) put(i);
  } else {
#pragma nounroll
    for (int i = 0; i < bytes / ElementBytes; ++i) put(i);
  }
}

/// Transposes `Side` rows of `Side` elements. A row has 16 bytes or more, and fits a register. Shuffles are cheapest
/// within 16 bytes, so each part of the rows first has its small squares transposed, and those then change places.
template <int ElementBytes, int Side = vector_bytes / ElementBytes>
struct Square {
  using Row = Vector<u8, Side * ElementBytes>;
  static constexpr int parts = sizeof(Row) / 16;
  static constexpr int part_rows = Side / parts;

  /// `get(i)` gives row i, and `put(j, column)` takes column j.
  template <class Get, class Put>
  static RJ_FN void transpose(const Get& get, const Put& put) {
    Row turned[part_rows][parts];
    RJ_UNROLL
    for (int part = 0; part < parts; ++part) {
      Row rows[part_rows];
      RJ_UNROLL
      for (int i = 0; i < part_rows; ++i) rows[i] = as<Row>(get(part * part_rows + i));
      turn(rows);
      RJ_UNROLL
      for (int j = 0; j < part_rows; ++j) turned[j][part] = rows[j];
    }
    RJ_UNROLL
    for (int j = 0; j < part_rows; ++j) {
      exchange(turned[j]);
      RJ_UNROLL
      for (int part = 0; part < parts; ++part) put(part * part_rows + j, turned[j][part]);
    }
  }

  /// The first step, on the rows of one part.
  static RJ_FN void turn(Row (&rows)[part_rows]) { zip<ElementBytes>(rows); }

  /// The second, on row j of each turned part. Row i is then column `i * part_rows + j`.
  static RJ_FN void exchange(Row (&rows)[parts]) { zip<16>(rows); }

 private:
  /// Transposes each of the squares of `Count` items that lie side by side in the rows.
  template <int ItemBytes, int Count>
  static RJ_FN void zip(Row (&rows)[Count]) {
    RJ_UNROLL
    for (int round = 1; round < Count; round *= 2) {
      Row zipped[Count];
      RJ_UNROLL
      for (int i = 0; i < Count / 2; ++i) {
        zipped[2 * i] = zip_half<ItemBytes, Count, 0>(rows[i], rows[i + Count / 2]);
        zipped[2 * i + 1] = zip_half<ItemBytes, Count, 1>(rows[i], rows[i + Count / 2]);
      }
      RJ_UNROLL
      for (int i = 0; i < Count; ++i) rows[i] = zipped[i];
    }
  }

  template <int ItemBytes, int Count, int Half>
  static RJ_FN Row zip_half(Row a, Row b) {
    return opaque(shuffle(a, b, [](int at) {
      const int item = at / ItemBytes % Count;
      return at + ((item + Half * Count) / 2 - item) * ItemBytes + item % 2 * int{sizeof(Row)};
    }));
  }
};

}  // namespace rudajit::host
