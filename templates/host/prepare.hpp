// Activations of any type and strides to the records that the tiles read.
#pragma once

#include "host/arguments.hpp"
#include "host/byte_dot.hpp"
#include "host/matrix_io.hpp"
#include "host/rounding.hpp"

namespace rudajit::host {

/// Run is that of the ByteScheme.
template <class As, int Group, int Run, int Step>
struct Prepare {
  using Arguments = PrepareArguments;
  static constexpr Record record{Form{As::value}, Group, Step};
  static constexpr int vectors = chunk_values / lanes;
  static_assert(Group == 0 || (Group >= 16 && chunk_values % Group == 0), "group is 0, 16, 32, 64, 128 or 256");
  static_assert(chunk_values % Step == 0, "step is 32, 64, 128 or 256");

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
        load_values<Strided::quickly>(arguments.rows[row].in(arguments.x), 0, first, arguments.width, chunk.values);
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

  static constexpr int steps = record.steps();
  static constexpr int step_vectors = Step / lanes;
  /// A step's unit is up to 2^8 times the scale, which still leaves its integer sums inside 32 bits.
  static constexpr int most_exponent = 8;
  using StepInts = Vector<i32, steps>;

  struct Chunk {
    Floats values[vectors];
    StepInts exponents;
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
        store(to + i * vector_bytes / 2, narrow<types::bfloat16>(values[i]));
      }
    }
    if constexpr (Group != 0) {
      Floats sums[vectors];
      __builtin_memcpy(sums, values, sizeof sums);
      sum_neighbours<Group>(sums);
      __builtin_memcpy(to + record.sums_at(), sums, chunk_values / Group * 4);
    }
  }

  /// As bits, for each step: the largest of Count vectors that have `Each` elements to a step at their front.
  template <int Each, int Count>
  static RJ_FN StepInts largest_of(const Floats (&values)[Count]) {
    constexpr int together = greater(Each / lanes, 1);
    Ints largest[greater(divide_up(steps * Each, lanes * together), 2)] = {};
    RJ_UNROLL
    for (int i = 0; i < divide_up(steps * Each, lanes); ++i) {
      largest[i / together] = larger_magnitude(largest[i / together], values[i]);
    }
    if constexpr (steps == 1 && Each >= lanes) return StepInts{__builtin_reduce_max(largest[0])};
    combine_neighbours<Each / together>(largest,
                                        [](Ints a, Ints b) RJ_INLINE { return __builtin_elementwise_max(a, b); });
    return load<StepInts>(largest);
  }

  static RJ_FN void find_scale(Chunk& chunk, u8* to, [[maybe_unused]] int most_mean) {
    StepInts largest = largest_of<Step>(chunk.values);
    if constexpr (Run != 0) {
      if (most_mean < 127) {
        Floats shares[vectors];
        const float weight = 2 * 127.0F / static_cast<float>(most_mean * Run);
        RJ_UNROLL
        for (int i = 0; i < vectors; ++i) shares[i] = __builtin_elementwise_abs(chunk.values[i]) * weight;
        sum_runs(shares);
        largest = __builtin_elementwise_max(largest, largest_of<2 * Step / Run>(shares));
      }
    }
    const i32 top = __builtin_reduce_max(largest);
    chunk.rounding = ChunkRounding(as<float>(top));
    chunk.to = to;
    if constexpr (steps > 1) {
      // A tiny scale would lose its digits.
      const int most = as<float>(top) < 0x1p-100F ? 0 : most_exponent;
      const StepInts doublings = __builtin_elementwise_min((top - largest) >> 23, StepInts{} + most);
      const auto factors = as<Vector<float, steps>>((127 + doublings) << 23);
      RJ_UNROLL
      for (int i = 0; i < vectors; ++i) chunk.values[i] *= factors[i / step_vectors];
      chunk.exponents = most - doublings;
      chunk.rounding.scale *= as<float>((127 - most) << 23);
    }
  }

  template <class V>
  static RJ_FN V anchors(V exponents) {
    return (exponents << 23) + as<i32>(0x1.8p23F);
  }

  /// For that vector of the groups' sums.
  static RJ_FN Words exponents_of_groups([[maybe_unused]] const Chunk& chunk, [[maybe_unused]] int vector) {
    Words exponents{};
    if constexpr (steps > 1) {
      RJ_UNROLL
      for (int j = 0; j < lanes; ++j) exponents[j] = chunk.exponents[(vector * lanes + j) * Group / Step % steps];
    }
    return exponents;
  }

  static RJ_FN void write_rounded(const Chunk& chunk, [[maybe_unused]] int sum_factor) {
    u8* const to = chunk.to;
    const ChunkRounding rounding = chunk.rounding;
    store(to + record.scale_at(), rounding.scale);
    if constexpr (steps > 1) {
      store(to + record.powers_at(),
            byte_product == ByteProduct::pairs ? (StepInts{} + 0x10001) << chunk.exponents : anchors(chunk.exponents));
    }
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
        const Words exponents = exponents_of_groups(chunk, i);
        const Words start = steps > 1 && byte_product != ByteProduct::pairs ? anchors(exponents) : Words{};
        levels[i] = sum_factor == 0 ? as<Words>(convert<Floats>(as<Ints>(sums << exponents)))
                                    : start + sums * static_cast<u32>(sum_factor);
      }
      __builtin_memcpy(to + record.sums_at(), levels, chunk_values / Group * 4);
    }
  }
};

}  // namespace rudajit::host
