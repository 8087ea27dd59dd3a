// A file's block, written field by field: the way back from the packed layouts.
//
// `Byte` is u8, or a vector of 32-bit lanes that holds one byte of many blocks. Fields come as u32, or as that vector.
#pragma once

#include "common/block.hpp"

namespace rudajit {

/// Adds a field to a block whose bits there are still 0.
template <bool BigEndian, class Byte>
struct FieldWriter {
  Byte* block;

  template <int Bytes, Order In, class Value>
  RJ_FN void put(Integer<Bytes, In> place, Value value) const {
    RJ_UNROLL
    for (int i = 0; i < Bytes; ++i) {
      block[place.offset + i] |= (value >> 8 * (BigEndian && In == Order::file ? Bytes - 1 - i : i)) & 255U;
    }
  }

  template <int Width, class Whole, class Value>
  RJ_FN void put(Slice<Width, Whole> place, Value value) const {
    put(place.whole, (value & ((1U << Width) - 1)) << place.shift);
  }

  template <class Low, class High, class Value>
  RJ_FN void put(Joined<Low, High> place, Value value) const {
    put(place.low, value);
    put(place.high, value >> Low::width);
  }

  template <class Value>
  RJ_FN void put(SignedByte place, Value value) const {
    block[place.offset] = (value ^ 0x80U) & 255U;
  }

  template <class Seven, class Value>
  RJ_FN void put(WithParity<Seven> place, Value value) const {
    put(place.seven, value);
  }

  /// The byte holds its digits' number until write_block() makes a fraction of that.
  template <class Value>
  RJ_FN void put(Trit place, Value value) const {
    block[place.offset] += value * power_of_three(4 - place.digit);
  }
};

/// `fields` has the format's own functions (layout.hpp), which give each field's value in place of its location.
/// write_sums() must follow.
template <class Format, bool BigEndian, class Byte, class Fields>
RJ_FN void write_block(Byte* block, const Fields& fields) {
  constexpr Layout layout = Format::layout;
  const FieldWriter<BigEndian, Byte> writer{block};
  const auto for_every = [](int values, const auto& body) {
    RJ_LOOP
    for (int i = 0; i * values < Format::layout.values; ++i) body(i);
  };
  RJ_LOOP
  for (int i = 0; i < layout.bytes; ++i) block[i] = Byte{};

  if constexpr (layout.family == Family::grid) {
    for_every(layout.entry_values, [&](int i) { writer.put(Format::entry(i), fields.entry(i)); });
    for_every(greater(layout.flip_span, 8), [&](int i) { writer.put(Format::flips(i), fields.flips(i)); });
  } else {
    for_every(1, [&](int j) { writer.put(Format::code(j), fields.code(j)); });
  }
  if constexpr (layout.family == Family::base3) {
    for_every(1, [&](int j) {
      const Trit trit = Format::code(j);
      if (trit.digit == 0) block[trit.offset] = divide_up(block[trit.offset] * 256U, 243U);
    });
  }
  if constexpr (layout.family != Family::floats) {
    for_every(layout.scale_span, [&](int i) { writer.put(Format::scale(i), fields.scale(i)); });
  }
  if constexpr (layout.minimum_sign != 0) writer.put(Format::minimum(), fields.minimum());
  if constexpr (layout.subscale_bits != 0) {
    for_every(layout.group, [&](int g) { writer.put(Format::subscale(g), fields.subscale(g)); });
  }
  if constexpr (layout.subminimum_bits != 0) {
    for_every(layout.group, [&](int g) { writer.put(Format::subminimum(g), fields.subminimum(g)); });
  }
}

/// Works out the sums that a format stores beside its values, and that packing drops. Most formats have none.
template <class Format, bool BigEndian>
RJ_FN void write_sums(u8* bytes) {
  const Block<Format, BigEndian> block{bytes};
  const FieldWriter<BigEndian, u8> writer{bytes};
  [[maybe_unused]] const auto levels = [&](int first, int count) {
    int sum = 0;
    for (int j = first; j < first + count; ++j) sum += level_of<Format>(static_cast<int>(block.code(j)));
    return sum;
  };
  if constexpr (requires { Format::value_sum(); }) {
    const float scale = from_f16(block.read(Format::scale(0)));
    writer.put(Format::value_sum(), u32{to_f16(scale * static_cast<float>(levels(0, Format::layout.values)))});
  }
  if constexpr (requires { Format::level_sum(0); }) {
    RJ_LOOP
    for (int i = 0; i < Format::layout.values / Format::sum_span; ++i) {
      writer.put(Format::level_sum(i), static_cast<u32>(levels(i * Format::sum_span, Format::sum_span)));
    }
  }
}

}  // namespace rudajit
