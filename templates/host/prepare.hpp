// Activations of any type and strides to the records that the tiles read.
#pragma once

#include "host/arguments.hpp"
#include "host/matrix_io.hpp"
#include "host/rounding.hpp"

namespace rudajit::host {

/// Run is that of the ByteScheme.
template <class As, int Group, int Run>
struct Prepare {
  using Arguments = PrepareArguments;
  static constexpr Record record{Form{As::value}, Group};
  static constexpr int vectors = chunk_values / lanes;
  static_assert(Group == 0 || (Group >= 16 && chunk_values % Group == 0), "group is 0, 16, 32, 64, 128 or 256");

  static void run(const Arguments& given, i64 task, void* /*scratch*/) {
    const Arguments arguments = given;
    const Part rows = Part::of(task, arguments.tasks, arguments.rows.padded);
    const i64 chunk_bytes = i64{arguments.rows.padded} * record.bytes();
    // A chunk is finished after the next one is read, which hides the long wait for its scale.
    Chunk chunks[2];
    Chunk* waiting = nullptr;
    for (int row = rows.first; row < rows.end; ++row) {
      u8* to = arguments.records + i64{row} * record.bytes();
      for (int first = 0; first < arguments.width; first += chunk_values, to += chunk_bytes) {
        if (row >= arguments.rows.count) {
          __builtin_memset(to, 0, record.bytes());
          continue;
        }
        Chunk& chunk = chunks[waiting == chunks ? 1 : 0];
        if (arguments.rows.places != nullptr && row + 1 < arguments.rows.count) {
          // No prefetcher can guess the next of such rows.
          const Matrix next = arguments.rows[row + 1].in(arguments.x);
          prefetch(address_of(next, first), chunk_values * size_of(next.element));
        }
        load_values(arguments.rows[row].in(arguments.x), 0, first, arguments.width, chunk.values);
        if constexpr (record.rounded()) {
          find_scale(chunk, to, arguments.most_mean);
          if (waiting != nullptr) write_rounded(*waiting, arguments.sum_factor);
          waiting = &chunk;
        } else {
          write_floats(chunk.values, to);
        }
      }
    }
    if constexpr (record.rounded()) {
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

  /// Leaves at the front the two sums of each run.
  template <class V>
  static RJ_FN void sum_runs(V (&values)[vectors]) {
    sum_neighbours<2>(values);
    sum_neighbours<Run / 4, 2>(reinterpret_cast<V(&)[vectors / 2]>(values));
  }

  static RJ_FN void write_floats(const Floats (&values)[vectors], u8* to) {
    RJ_UNROLL
    for (int i = 0; i < vectors; ++i) {
      if constexpr (record.form == Form::float32) {
        store(to + i * vector_bytes, values[i]);
      } else {
        store(to + i * vector_bytes / 2, convert<Vector<u16, lanes>>(as<Words>(values[i]) >> 16));
      }
    }
    if constexpr (Group != 0) {
      Floats sums[vectors];
      __builtin_memcpy(sums, values, sizeof sums);
      sum_neighbours<Group>(sums);
      __builtin_memcpy(to + record.sums_at(), sums, chunk_values / Group * 4);
    }
  }

  static RJ_FN void find_scale(Chunk& chunk, u8* to, [[maybe_unused]] int most_mean) {
    Ints magnitudes{};
    RJ_UNROLL
    for (const Floats value : chunk.values) magnitudes = larger_magnitude(magnitudes, value);
    if constexpr (Run != 0) {
      if (most_mean < 127) {
        Floats shares[vectors];
        const float weight = 2 * 127.0F / static_cast<float>(most_mean * Run);
        RJ_UNROLL
        for (int i = 0; i < vectors; ++i) shares[i] = __builtin_elementwise_abs(chunk.values[i]) * weight;
        sum_runs(shares);
        RJ_UNROLL
        for (int i = 0; i < divide_up(2 * vectors, Run); ++i) magnitudes = larger_magnitude(magnitudes, shares[i]);
      }
    }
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

    if constexpr (Run == Group && Run != 0) {
      if (sum_factor != 0) {
        sum_runs(levels);
        Vector<u16, lanes> starts[divide_up(2 * vectors, Run)];
        for (int i = 0; auto& start : starts)
          start = convert<Vector<u16, lanes>>(levels[i++] * static_cast<u32>(sum_factor));
        __builtin_memcpy(to + record.sums_at(), starts, chunk_values / Group * 4);
        return;
      }
    }
    if constexpr (Group != 0) {
      sum_neighbours<Group>(levels);
      for (int i = 0; i < divide_up(vectors, Group); ++i) {
        const Words sums = levels[i];
        levels[i] = sum_factor == 0 ? as<Words>(convert<Floats>(as<Ints>(sums))) : sums * static_cast<u32>(sum_factor);
      }
      __builtin_memcpy(to + record.sums_at(), levels, chunk_values / Group * 4);
    }
  }
};

}  // namespace rudajit::host
