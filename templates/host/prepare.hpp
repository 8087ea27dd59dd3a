// Activations of any type and strides to the records that the tiles read.
#pragma once

#include "host/arguments.hpp"
#include "host/matrix_io.hpp"
#include "host/rounding.hpp"

namespace rudajit::host {

template <bool Rounded, int Group>
struct Prepare {
  using Arguments = PrepareArguments;
  static constexpr Record record{Rounded, Group};
  static constexpr int vectors = chunk_values / lanes;
  static_assert(Group == 0 || (Group >= 16 && chunk_values % Group == 0), "group is 0, 16, 32, 64, 128 or 256");

  static void run(const Arguments& given, i64 task, void* /*scratch*/) {
    const Arguments arguments = given;
    const Part rows(task, arguments.tasks, arguments.padded_rows);
    const i64 chunk_bytes = i64{arguments.padded_rows} * record.bytes();
    // A chunk is finished after the next one is read, which hides the long wait for its scale.
    Chunk chunks[2];
    Chunk* waiting = nullptr;
    for (int row = rows.first; row < rows.end; ++row) {
      u8* to = arguments.records + i64{row} * record.bytes();
      for (int first = 0; first < arguments.width; first += chunk_values, to += chunk_bytes) {
        if (row >= arguments.rows) {
          __builtin_memset(to, 0, record.bytes());
        } else if constexpr (Rounded) {
          Chunk& chunk = chunks[waiting == chunks ? 1 : 0];
          load_values(arguments.x, row, first, arguments.width, chunk.values);
          find_scale(chunk, to);
          if (waiting != nullptr) write_rounded(*waiting, arguments.sum_factor);
          waiting = &chunk;
        } else {
          write_floats(arguments, row, first, to);
        }
      }
    }
    if constexpr (Rounded) {
      if (waiting != nullptr) write_rounded(*waiting, arguments.sum_factor);
    }
  }

 private:
  using Level = Choose<record.value_bytes() == 1, i8, i16>;
  using ChunkRounding = Rounding<record.value_bytes() == 1 ? 127 : most_short_level, float>;

  struct Chunk {
    Floats values[vectors];
    ChunkRounding rounding;
    u8* to;
  };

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

  static RJ_FN void write_floats(const Arguments& arguments, int row, int first, u8* to) {
    auto& values = *reinterpret_cast<Floats(*)[vectors]>(to);
    load_values(arguments.x, row, first, arguments.width, values);
    if constexpr (Group != 0) {
      Floats sums[vectors];
      __builtin_memcpy(sums, values, sizeof sums);
      sum_groups(sums);
      __builtin_memcpy(to + record.sums_at(), sums, chunk_values / Group * 4);
    }
  }

  static RJ_FN void find_scale(Chunk& chunk, u8* to) {
    Ints magnitudes{};
    RJ_UNROLL
    for (const Floats value : chunk.values) magnitudes = larger_magnitude(magnitudes, value);
    chunk.rounding = ChunkRounding(as<float>(__builtin_reduce_max(magnitudes)));
    chunk.to = to;
  }

  static RJ_FN void write_rounded(const Chunk& chunk, [[maybe_unused]] int sum_factor) {
    u8* const to = chunk.to;
    const ChunkRounding rounding = chunk.rounding;
    store(to + record.scale_at(), rounding.scale);
    Words levels[vectors];
    RJ_UNROLL
    for (int i = 0; i < vectors; ++i) {
      levels[i] = rounding(chunk.values[i]);
      store(to + sizeof(Level) * lanes * i, convert<Vector<Level, lanes>>(levels[i]));
    }

    if constexpr (Group != 0) {
      sum_groups(levels);
      for (int i = 0; i < divide_up(vectors, Group); ++i) {
        const Words sums = levels[i];
        levels[i] = sum_factor == 0 ? as<Words>(convert<Floats>(as<Ints>(sums))) : sums * static_cast<u32>(sum_factor);
      }
      __builtin_memcpy(to + record.sums_at(), levels, chunk_values / Group * 4);
    }
  }
};

}  // namespace rudajit::host
