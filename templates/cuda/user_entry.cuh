// What stands round a user's kernel: its signature, and in the simulator a call of it.
#pragma once

#include "common/signature.hpp"
#include "rudajit/types.cuh"

namespace rudajit::user {

template <class T, class... Choices>
inline constexpr bool one_of = (same_type<T, Choices> || ...);

template <class T>
RJ_FN constexpr ParameterType type_of_value() {
  using Kind = ParameterType::Kind;
  if constexpr (same_type<T, void>) {
    return {};
  } else if constexpr (__is_enum(T)) {
    return type_of_value<__underlying_type(T)>();
  } else {
    const Kind kind = same_type<T, bool>                            ? Kind::boolean
                      : one_of<T, char, i8, i16, i32, long, i64>    ? Kind::signed_integer
                      : one_of<T, u8, u16, u32, unsigned long, u64> ? Kind::unsigned_integer
                      : one_of<T, float16, float, double>           ? Kind::floating
                      : same_type<T, bfloat16>                      ? Kind::bfloat
                                                                    : Kind::other;
    return {kind, alignof(T) < 128 ? alignof(T) : 128, sizeof(T) <= 8 ? sizeof(T) : 0};
  }
}

template <class T>
struct Parameter {
  static constexpr ParameterType type = type_of_value<T>();
  static_assert(type.kind != ParameterType::Kind::other, "a kernel's parameters are numbers, booleans and pointers");
};

template <class T>
struct Parameter<T*> {
  static constexpr ParameterType value = type_of_value<T>();
  static constexpr ParameterType type{value.kind, value.alignment, value.bytes, true, true};
};

template <class T>
struct Parameter<const T*> {
  static constexpr ParameterType value = type_of_value<T>();
  static constexpr ParameterType type{value.kind, value.alignment, value.bytes, true, false};
};

/// A kernel may share its name with CUDA's own functions, such as norm or tanh. Those return something.
template <class... Parameters>
auto kernel_among(void (*overloads)(Parameters...)) -> decltype(overloads);

template <class Function>
struct Entry;

template <class... Parameters>
struct Entry<void (*)(Parameters...)> {
  static_assert(sizeof...(Parameters) <= Signature::most_parameters, "a kernel takes up to 64 parameters");

  static RJ_FN constexpr Signature signature() {
    Signature result;
    ((result.parameters[result.count++] = Parameter<Parameters>::type), ...);
    return result;
  }

#ifdef RJ_SIM
  /// Each argument lies at the start of 8 bytes.
  template <auto Kernel, class... Slots>
  static RJ_FN void call(const u64* next, Slots... slots) {
    if constexpr (sizeof...(Slots) == sizeof...(Parameters)) {
      Kernel(*reinterpret_cast<const Parameters*>(slots)...);
    } else {
      call<Kernel>(next + 1, slots..., next);
    }
  }
#endif
};

}  // namespace rudajit::user
