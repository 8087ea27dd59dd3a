// Activations of any type and strides to the records that the tiles read.
#pragma once

#include "host/arguments.hpp"
#include "host/matrix_io.hpp"

namespace rudajit::host {

template <bool Rounded, int Group>
struct Prepare {
  using Arguments = PrepareArguments;
  static constexpr Record record{Rounded, Group};
  static constexpr int vectors = chunk_values / lanes;
  static_assert(Group == 0 ? !Rounded : Group >= 16 && chunk_values % Group == 0, "group is 16, 32, 64, 128 or 256");

  static void run(const Arguments& arguments, i64 task, void* /*scratch*/) {
    const Matrix x = arguments.x;
    const int width = arguments.width;
    const Part rows(task, arguments.tasks, arguments.padded_rows);
    const i64 chunk_bytes = i64{arguments.padded_rows} * record.bytes();
    for (int row = rows.first; row < rows.end; ++row) {
      u8* to = arguments.records + i64{row} * record.bytes();
      for (int first = 0; first < width; first += chunk_values, to += chunk_bytes) {
        Floats values[vectors];
        const int count = row < arguments.rows ? divide_up(lesser(chunk_values, width - first), lanes) : 0;
        for (int i = 0; i < count; ++i) values[i] = load_values(x, row, first + i * lanes, width);
        for (int i = count; i < vectors; ++i) values[i] = Floats{};
        if constexpr (Rounded) {
          write_bytes(to, values, arguments.sum_factor);
        } else {
          write_floats(to, values);
        }
      }
    }
  }

 private:
  /// Leaves the sum of each group at the front.
  template <class V>
  static RJ_FN void sum_groups(V (&values)[vectors]) {
    RJ_UNROLL
    for (int span = 2; span <= Group; span *= 2) {
      RJ_UNROLL
      for (int i = 0; i < divide_up(vectors, span); ++i) {
        const V a = values[2 * i];
        const V b = values[2 * i + 1];
        values[i] = shuffle(a, b, [](int j) { return 2 * j; }) + shuffle(a, b, [](int j) { return 2 * j + 1; });
      }
    }
  }

  static RJ_FN void write_floats(u8* to, Floats (&values)[vectors]) {
    for (int i = 0; i < vectors; ++i) store(to + i * vector_bytes, values[i]);
    if constexpr (Group != 0) {
      sum_groups(values);
      __builtin_memcpy(to + record.sums_at(), values, chunk_values / Group * 4);
    }
  }

  static RJ_FN void write_bytes(u8* to, const Floats (&values)[vectors], int sum_factor) {
    // As integers, a NaN is larger than every number. It and infinity reach the results through the scale.
    Ints magnitudes{};
    RJ_UNROLL
    for (const Floats value : values) magnitudes = __builtin_elementwise_max(magnitudes, as<Ints>(value) & 0x7fffffff);
    const auto largest = as<float>(__builtin_reduce_max(magnitudes));
    store(to + record.scale_at(), largest / 127 + largest * 0);

    // The reciprocal of a tiny number would overflow.
    const float boost = largest < 0x1p-100F ? 0x1p64F : 1.0F;
    const float factor = largest > 0 ? 127 / (largest * boost) : 0;
    Ints levels[vectors];
    RJ_UNROLL
    for (int i = 0; i < vectors; ++i) {
      // Adding this leaves the nearest integer in the low bits.
      constexpr float rounder = 0x1.8p23F;
      levels[i] = as<Ints>(as<Words>(values[i] * boost * factor + rounder) - as<u32>(rounder));
      store(to + i * lanes, convert<Vector<i8, lanes>>(levels[i]));
    }

    auto& sums = reinterpret_cast<Words(&)[vectors]>(levels);
    sum_groups(sums);
    for (int i = 0; i < divide_up(vectors, Group); ++i) {
      sums[i] =
          sum_factor == 0 ? as<Words>(convert<Floats>(as<Ints>(sums[i]))) : sums[i] * static_cast<u32>(sum_factor);
    }
    __builtin_memcpy(to + record.sums_at(), sums, chunk_values / Group * 4);
  }
};

}  // namespace rudajit::host
