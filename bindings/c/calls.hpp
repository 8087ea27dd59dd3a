// What every function of the C API does at the border: check pointers, convert arguments, and catch.
#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "rudajit/c/weight.h"
#include "rudajit/dlpack.hpp"
#include "rudajit/weight.hpp"

struct rudajit_device {
  rudajit::Device device;
};

struct rudajit_weight {
  explicit rudajit_weight(rudajit::Weight packed) : weight(std::move(packed)), device{weight.device()} {}

  rudajit::Weight weight;
  rudajit_device device;
};

namespace rudajit::c {

/// In a catch block: keeps the text for rudajit_last_error.
rudajit_status status_of_exception() noexcept;

template <class Body>
rudajit_status guarded(const Body& body) noexcept {
  try {
    body();
    return RUDAJIT_OK;
  } catch (...) {
    return status_of_exception();
  }
}

[[noreturn]] void refuse_null(std::string_view name);

template <class Value>
Value& required(std::string_view name, Value* pointer) {
  if (pointer == nullptr) refuse_null(name);
  return *pointer;
}

inline std::string_view text(std::string_view name, const char* given) { return &required(name, given); }

template <class Value>
std::span<Value> items(std::string_view name, Value* first, std::size_t count) {
  return {count == 0 ? first : &required(name, first), count};
}

/// The format table's names are literals, and so end in a null character.
inline const char* name_of(Format format) { return &format.name().front(); }

template <class Options>
Options or_defaults(const Options* options) {
  return options != nullptr ? *options : Options{};
}

/// The given device; for null, the one that the tensor is on.
inline Device device_for(const rudajit_device* device, std::string_view name, const rudajit_tensor* tensor) {
  return device != nullptr ? device->device : device_at(required(name, tensor).device, name);
}

inline Device device_or_cpu(const rudajit_device* device) {
  return device != nullptr ? device->device : device_at({RUDAJIT_CPU, 0});
}

inline TensorView view(std::string_view name, const rudajit_tensor* tensor, Device device) {
  check_place(required(name, tensor).device, device, name);
  return view_of(*tensor, name);
}

inline std::optional<TensorView> optional_view(std::string_view name, const rudajit_tensor* tensor, Device device) {
  if (tensor == nullptr) return std::nullopt;
  return view(name, tensor, device);
}

}  // namespace rudajit::c
