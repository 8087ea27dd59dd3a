// A vector of elements, widened to the type that a scan computes in, and the scan within it.
#pragma once

#include "common/arrays/elements.hpp"
#include "common/arrays/operators.hpp"
#include "host/arrays/moves.hpp"

namespace rudajit::host {

/// A pack holds `Lanes` elements: steps along the axis, of `Columns` each. With 0 columns it is part of one step.
template <class Type, class Op, int Lanes, int Columns>
struct Packs {
  using Real = typename Type::Real;
  using Value = typename Type::Value;
  static constexpr int parts = Type::parts;
  static constexpr int element_bytes = sizeof(arrays::Stored<Type>);
  static constexpr int count = Lanes * parts;
  /// The lanes that hold whole steps.
  static constexpr int advance = Columns == 0 ? Lanes : Lanes / Columns * Columns;

  using Pack = Vector<Real, count>;
  using Raw = Vector<typename Type::Storage, count>;
  /// Of each part: how many elements of its row stand before it in the pack.
  using Positions = decltype(Pack{} < Pack{});

  template <class V, class Make>
  static RJ_FN V generate(const Make& make) {
    V result;
    RJ_UNROLL
    for (int i = 0; i < count; ++i) result[i] = make(i);
    return result;
  }

  static RJ_FN Pack widen(Raw raw) {
    if constexpr (same_type<Value, bool>) {
      return as<Pack>(raw != 0) & 1;
    } else if constexpr (same_type<Raw, Pack>) {
      return raw;
    } else if constexpr (__is_base_of(arrays::elements::float16, Type)) {
      return convert<Pack>(as<Vector<_Float16, count>>(raw));
    } else if constexpr (same_type<Type, arrays::elements::bfloat16>) {
      return as<Pack>(convert<Vector<u32, count>>(raw) << 16);
    } else {
      return generate<Pack>([&](int i) RJ_INLINE { return Type::widen(raw[i]); });
    }
  }

  static RJ_FN Raw narrow(Pack pack) {
    if constexpr (same_type<Raw, Pack>) {
      return pack;
    } else if constexpr (__is_base_of(arrays::elements::float16, Type)) {
      return as<Raw>(convert<Vector<_Float16, count>>(pack));
    } else if constexpr (same_type<Type, arrays::elements::bfloat16>) {
      const auto bits = as<Vector<u32, count>>(pack);
      return convert<Raw>(pack == pack ? (bits + 0x7fffU + ((bits >> 16) & 1U)) >> 16 : 0x7fffU);  // NOLINT
    } else {
      return generate<Raw>([&](int i) RJ_INLINE { return Type::narrow(pack[i]); });
    }
  }

  static RJ_FN Pack filled(Value value) {
    if constexpr (parts == 1) {
      return generate<Pack>([&](int /*i*/) RJ_INLINE { return value; });
    } else {
      return generate<Pack>([&](int i) RJ_INLINE { return i % 2 == 0 ? value.re : value.im; });
    }
  }

  static RJ_FN Positions positions(int row_elements = Lanes) {
    const int reciprocal = divide_up(1 << 12, row_elements);
    return generate<Positions>([&](int i)
                                   RJ_INLINE { return i / parts - (i / parts * reciprocal >> 12) * row_elements; });
  }

  /// An expression is applied lane by lane, and the compiler makes vector code of that where it can.
  static RJ_FN Pack combine(Pack a, Pack b) {
    if constexpr (same_type<Op, expression::scans::sum> ||
                  (parts == 1 && __is_base_of(expression::scans::BuiltIn, Op))) {
      return Op::template of<Pack>(a, b);
    } else if constexpr (parts == 1) {
      return generate<Pack>([&](int i) RJ_INLINE { return Op::template of<Value>(Value(a[i]), Value(b[i])); });
    } else {
      Pack result;
      RJ_UNROLL
      for (int i = 0; i < count; i += 2) {
        const auto value = Op::template of<Value>(Value(a[i], a[i + 1]), Value(b[i], b[i + 1]));
        result[i] = value.re;
        result[i + 1] = value.im;
      }
      return result;
    }
  }

  /// Each element moves up by `Distance`, and the first stay.
  template <int Distance>
  static RJ_FN Pack shifted(Pack pack) {
    return shuffle(pack, pack, [](int i) { return i < Distance * parts ? i : i - Distance * parts; });
  }

  /// No operator needs an identity: an element with nothing before it just keeps its value.
  template <int Distance = Columns>
  static RJ_FN Pack scanned(Pack pack, Positions at) {
    if constexpr (Distance == 0 || Distance >= advance) {
      return pack;
    } else {
      const Pack combined = combine(shifted<Distance>(pack), pack);
      return scanned<2 * Distance>(at >= Distance ? combined : pack, at);
    }
  }

  /// The results for the next pack. `carry` has each column's latest inclusive result, in the lanes of every step.
  static RJ_FN Pack next(Pack pack, Pack& carry, bool carries, bool exclusive, Positions at) {
    pack = scanned(pack, at);
    if (carries) pack = combine(carry, pack);
    const Pack before = carry;
    if constexpr (Columns == 0) {
      carry = pack;
      return exclusive ? before : pack;
    } else {
      carry = shuffle(pack, pack, [](int i) { return (advance - Columns) * parts + i % (Columns * parts); });
      if (exclusive) return first_step_from(before, shifted<Columns>(pack), at);
      return pack;
    }
  }

  static RJ_FN Pack first_step_from(Pack first, Pack rest, Positions at) {
    if constexpr (Columns == 0) return first;
    return at < Columns ? first : rest;
  }
};

}  // namespace rudajit::host
