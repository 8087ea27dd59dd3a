// A vector of elements, widened to the type that a scan computes in, and the scan within it.
#pragma once

#include "common/arrays/elements.hpp"
#include "common/arrays/operators.hpp"
#include "host/arrays/moves.hpp"

namespace rudajit::host {

template <class V>
struct Halves {
  V first;
  V second;
};

/// A pack holds `Lanes` elements: steps along the axis, of `Columns` each. With 0 columns it is part of one step.
template <class Type, class Op, int Lanes, int Columns>
struct Packs {
  using Real = typename Type::Real;
  using Value = typename Type::Value;
  static constexpr int parts = Type::parts;
  static constexpr int element_bytes = sizeof(arrays::Stored<Type>);
  static constexpr int count = Lanes * parts;
  static constexpr bool floats = same_type<Real, float> || same_type<Real, double>;
  /// Built-in operators work on whole packs, and have an identity, which saves masks and branches.
  static constexpr bool built_in =
      same_type<Op, expression::scans::sum> || (parts == 1 && __is_base_of(expression::scans::BuiltIn, Op));
  /// The lanes that hold whole steps.
  static constexpr int advance = Columns == 0 ? Lanes : Lanes / Columns * Columns;
  static constexpr bool one_step = Columns == 0 || advance == Columns;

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
      return convert<Pack>(as<Vector<_Float16, count>>(Type::half_bits(convert<Vector<u16, count>>(raw)))) *
             Type::scale;
    }
  }

  /// In the top half of each word.
  static RJ_FN Vector<u32, count> rounded_to_bfloat16(Pack pack) {
    const auto bits = as<Vector<u32, count>>(pack);
    const auto rounded = bits + 0x7fffU + ((bits >> 16) & 1U);
    // Only an expression can make a NaN with low bits, whose carry would turn it into a number.
    return built_in ? rounded : pack == pack ? rounded : ~0U;  // NOLINT(misc-redundant-expression)
  }

  static RJ_FN Raw narrow(Pack pack) {
    if constexpr (same_type<Raw, Pack>) {
      return pack;
    } else if constexpr (__is_base_of(arrays::elements::float16, Type)) {
      return as<Raw>(convert<Vector<_Float16, count>>(pack));
    } else if constexpr (same_type<Type, arrays::elements::bfloat16>) {
      const auto halves = as<Vector<u16, 2 * count>>(rounded_to_bfloat16(pack));
      return [&]<int... Index>(Indices<int, Index...>)
                 RJ_INLINE { return __builtin_shufflevector(halves, halves, (2 * Index + 1)...); }(IndicesTo<count>{});
    } else {
      return convert<Raw>(Type::template code<Vector<u32, count>>(pack));
    }
  }

  /// Where a pack takes two vectors, a row's even elements go in the first and its odd ones in the second. Only the
  /// sums of pairs then need a scan, in one vector.
  template <bool Packed>
  static constexpr bool paired = built_in && !Packed && Columns == 1 && parts == 1 && sizeof(Pack) == 2 * vector_bytes;

  template <bool Packed>
  static RJ_FN Pack from_memory(Raw raw) {
    if constexpr (!paired<Packed>) {
      return widen(raw);
    } else if constexpr (same_type<Type, arrays::elements::bfloat16>) {
      return as<Pack>(Halves<Words>{as<Words>(raw) << 16, as<Words>(raw) & 0xffff0000U});
    } else {
      return widen(shuffle(raw, raw, [](int i) { return 2 * i % count + 2 * i / count; }));
    }
  }

  template <bool Packed>
  static RJ_FN Raw to_memory(Pack pack) {
    if constexpr (!paired<Packed>) {
      return narrow(pack);
    } else if constexpr (same_type<Type, arrays::elements::bfloat16>) {
      const auto [even, odd] = as<Halves<Words>>(rounded_to_bfloat16(pack));
      return as<Raw>(blend_bits(0xffff0000U, odd, even >> 16));
    } else {
      const Raw raw = narrow(pack);
      return shuffle(raw, raw, [](int i) { return i / 2 + i % 2 * (count / 2); });
    }
  }

  static RJ_FN Pack filled(Value value) {
    if constexpr (parts == 1) {
      return generate<Pack>([&](int /*i*/) RJ_INLINE { return value; });
    } else {
      return generate<Pack>([&](int i) RJ_INLINE { return i % 2 == 0 ? value.re : value.im; });
    }
  }

  /// For a built-in operator.
  static RJ_FN Pack identity() {
    Real value;
    if constexpr (same_type<Op, expression::scans::sum>) {
      value = -Real{};
    } else if constexpr (same_type<Op, expression::scans::product>) {
      value = 1;
    } else if constexpr (floats) {
      value = same_type<Op, expression::scans::minimum> ? __builtin_inff() : -__builtin_inff();
    } else {
      constexpr auto least = static_cast<Real>(Real(-1) < 0 ? 1ULL << (8 * sizeof(Real) - 1) : 0);
      value = same_type<Op, expression::scans::minimum> ? static_cast<Real>(~least) : least;
    }
    return value - Pack{};
  }

  static RJ_FN Positions positions(int row_elements = Lanes) {
    const int reciprocal = divide_up(1 << 12, row_elements);
    const auto at =
        generate<Positions>([&](int i) RJ_INLINE { return i / parts - (i / parts * reciprocal >> 12) * row_elements; });
    // Masks that it knows, the compiler folds into slower shuffles.
    if constexpr (vector_bytes == 64 && sizeof at == 64) return opaque(at);
    return at;
  }

  /// An expression is applied lane by lane, and the compiler makes vector code of that where it can.
  template <bool Numbers = false>
  static RJ_FN Pack combine(Pack a, Pack b) {
    if constexpr (Numbers) {
      return Op::of_numbers(a, b);
    } else if constexpr (built_in) {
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

  /// Each element moves up by `Distance`, and the last of `below` follow.
  template <int Distance>
  static RJ_FN Pack shifted(Pack below, Pack pack) {
    return shuffle(below, pack, [](int i) { return i + count - Distance * parts; });
  }

  /// The last step, in the lanes of every step.
  static RJ_FN Pack spread(Pack pack) {
    if constexpr (one_step) return pack;
    return shuffle(pack, pack, [](int i) { return (advance - Columns) * parts + i % greater(1, Columns * parts); });
  }

  /// Scans each pack by itself. With `Packed`, one holds several rows. A pack's shuffles wait for each other for longer
  /// than the processor looks ahead, so several packs take turns.
  template <bool Packed, bool Numbers, int Distance = Columns, int Count>
  static RJ_FN void scan_each(Pack (&packs)[Count], Positions at) {
    if constexpr (Distance > 0 && Distance < advance) {
      RJ_UNROLL
      for (Pack& pack : packs) {
        if constexpr (built_in && !Packed) {
          pack = combine<Numbers>(shifted<Distance>(identity(), pack), pack);
        } else {
          pack = at >= Distance ? combine<Numbers>(shifted<Distance>(pack, pack), pack) : pack;
        }
        keep_order<Count>(pack);
      }
      scan_each<Packed, Numbers, 2 * Distance>(packs, at);
    }
  }

  template <int Count>
  static RJ_FN void keep_order(Pack& pack) {
    if constexpr (Count > 1 && sizeof(Pack) == vector_bytes) settle(pack);
  }

  template <bool Exclusive, bool Numbers, int Count>
  static RJ_FN void next_pairs(Pack (&packs)[Count], Pack& carry) {
    using Pairs = Packs<Type, Op, Lanes / 2, 1>;
    Floats own[Count];
    RJ_UNROLL
    for (int i = 0; i < Count; ++i) {
      const auto [even, odd] = as<Halves<Floats>>(packs[i]);
      own[i] = Pairs::template combine<Numbers>(even, odd);
    }
    Pairs::template scan_each<false, Numbers>(own, {});
    Floats before = as<Halves<Floats>>(carry).first;
    RJ_UNROLL
    for (int i = 0; i < Count; ++i) {
      const Floats to_odd = Pairs::template combine<Numbers>(before, own[i]);
      const Floats before_even = Pairs::template shifted<1>(before, to_odd);
      const Floats to_even = Pairs::template combine<Numbers>(before_even, as<Halves<Floats>>(packs[i]).first);
      before = Pairs::template combine<Numbers>(before, Pairs::spread(own[i]));
      packs[i] = as<Pack>(Exclusive ? Halves<Floats>{before_even, to_even} : Halves<Floats>{to_even, to_odd});
    }
    carry = as<Pack>(Halves<Floats>{before, before});
  }

  /// Turns the next packs into their results. `carry` has each column's latest inclusive result, spread. Until it
  /// `carries`, it is a built-in operator's identity.
  template <bool Exclusive, bool Packed, bool Numbers = false, int Count>
  static RJ_FN void next(Pack (&packs)[Count], Pack& carry, bool carries, Positions at) {
    if constexpr (!Numbers && floats && !one_step && requires { Op::of_numbers(carry, carry); }) {
      Positions nans{};
      RJ_UNROLL
      for (const Pack pack : packs) nans |= pack != pack;  // NOLINT(misc-redundant-expression)
      if (__builtin_reduce_or(nans) == 0) [[likely]] {
        return next<Exclusive, Packed, true>(packs, carry, carries, at);
      }
    }
    if constexpr (paired<Packed>) return next_pairs<Exclusive, Numbers>(packs, carry);
    scan_each<Packed, Numbers>(packs, at);
    RJ_UNROLL
    for (Pack& pack : packs) {
      const Pack before = carry;
      const Pack own = pack;
      pack = built_in || carries ? combine<Numbers>(before, own) : own;
      // The same bits either way, but the first keeps the shuffle out of the chain from pack to pack.
      carry = built_in ? combine<Numbers>(before, spread(own)) : spread(pack);
      carries = true;
      if constexpr (Exclusive && one_step) pack = before;
      if constexpr (Exclusive && !one_step) pack = at < Columns ? before : shifted<Columns>(pack, pack);
    }
  }

  /// A pack whose steps have the same total, in order, as those of these two.
  static RJ_FN Pack absorbed(Pack first, Pack second) {
    if constexpr (built_in || one_step) {
      return combine(first, second);
    } else {
      const auto every_other = [&]<int Odd>(Constant<Odd>) RJ_INLINE {
        return shuffle(first, second, [](int i) {
          constexpr int step = Columns * parts;
          constexpr int whole = advance * parts;
          const int source = (i % whole / step * 2 + Odd) * step + i % step;
          return source < whole ? source : source - whole + count;
        });
      };
      return combine(every_other(Constant<0>{}), every_other(Constant<1>{}));
    }
  }
};

}  // namespace rudajit::host
