// What librudajit-linker.so exports. It is built with the library, so C++ types may cross.
#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <string>
#include <string_view>

namespace rudajit {

/// What an object may call or refer to. A name that ends in * stands for all that begin with the rest of it.
struct Import {
  template <class Result, class... Arguments>
  Import(std::string_view name, Result (*function)(Arguments...))
      : name(name), address(reinterpret_cast<void*>(function)) {}
  Import(std::string_view name, const void* data) : name(name), address(data) {}

  [[nodiscard]] bool matches(std::string_view symbol) const {
    return name.ends_with('*') ? symbol.starts_with(name.substr(0, name.size() - 1)) : symbol == name;
  }

  std::string_view name;
  const void* address;
};

/// An object in memory, where it stays until the process ends.
struct LinkedObject {
  std::map<std::string, void*> symbols{};
  std::map<std::string, std::span<std::byte>> sections{};
};

struct LinkJob {
  std::string_view object;
  std::span<const Import> imports;

  LinkedObject linked{};
  std::string error{};  ///< empty on success
};

}  // namespace rudajit

extern "C" void rudajit_link(rudajit::LinkJob& job);
