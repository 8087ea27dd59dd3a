// Arguments that are no arrays. nanobind's own refusal lists a whole signature, and does not say which one is wrong.
#pragma once

#include <nanobind/stl/filesystem.h>

#include "frameworks.hpp"

namespace rudajit::python {

[[noreturn]] void refuse_type(const char* name, nb::handle given, std::string_view fits);

inline bool is_list_or_tuple(nb::handle given) {
  return nb::isinstance<nb::list>(given) || nb::isinstance<nb::tuple>(given);
}

/// nanobind adds "| None" by itself where None is the default.
template <class T>
struct Required {
  using Type = T;
};
template <class T>
struct Required<std::optional<T>> : Required<T> {};

/// Takes any object, and is a T in the stubs.
template <class T>
struct Option : nb::handle {
  static constexpr auto Name = nb::detail::make_caster<typename Required<T>::Type>::Name;
  using handle::handle;
  Option(const handle& any) : handle(any) {}

  [[nodiscard]] T named(const char* name) const {
    T value{};
    if (!convert(value)) refuse_type(name, *this, fitting(static_cast<T*>(nullptr)));
    return value;
  }

 private:
  /// Also 0, 1 and NumPy's.
  bool convert(bool& value) const {
    value = is(Py_True);
    if (value || is(Py_False)) return true;
    if (!nb::isinstance<nb::int_>(*this) && !is_numpy_scalar(*this)) return false;
    value = equal(nb::int_(1));
    return value || equal(nb::int_(0));
  }

  /// The view lies in the argument, which outlives the call.
  bool convert(std::string_view& value) const {
    Py_ssize_t size = 0;
    const char* text = PyUnicode_AsUTF8AndSize(ptr(), &size);
    if (text != nullptr) value = {text, static_cast<std::size_t>(size)};
    return text != nullptr;
  }

  template <class Value>
  bool convert(std::optional<Value>& value) const {
    return is_none() || convert(value.emplace());
  }

  template <class Value>
  bool convert(Value& value) const {
    return nb::try_cast(*this, value);
  }

  static std::string fitting(bool* /*type*/) { return "True or False"; }
  static std::string fitting(std::string_view* /*type*/) { return "a str of valid Unicode"; }
  static std::string fitting(float* /*type*/) { return "a number"; }
  static std::string fitting(std::filesystem::path* /*type*/) { return "a path"; }
  static std::string fitting(std::vector<std::int64_t>* /*type*/) { return "a list of 64-bit ints"; }
  template <std::integral Int>
  static std::string fitting(Int* /*type*/) {
    return "an int that fits " + std::to_string(8 * sizeof(Int)) + (std::is_signed_v<Int> ? "" : " unsigned") + " bits";
  }
  template <class Value>
  static std::string fitting(std::optional<Value>* /*type*/) {
    return fitting(static_cast<Value*>(nullptr)) + ", or None";
  }
};

using Flag = Option<bool>;
using Text = Option<std::string_view>;
using OptionalText = Option<std::optional<std::string_view>>;

}  // namespace rudajit::python
